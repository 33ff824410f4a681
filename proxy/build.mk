libpostern_a_SOURCES += proxy/client.h
