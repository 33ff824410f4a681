libpostern_a_SOURCES += inspect/filter.h
libpostern_a_SOURCES += inspect/http1.c inspect/http1.h inspect/http1_write.c
libpostern_a_SOURCES += inspect/http_message.c inspect/http_message.h
libpostern_a_SOURCES += inspect/target.c inspect/target.h
