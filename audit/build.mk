libpostern_a_SOURCES += audit/log.c audit/log.h
libpostern_a_SOURCES += audit/record.c audit/record.h
libpostern_a_SOURCES += audit/summary.c audit/summary.h
