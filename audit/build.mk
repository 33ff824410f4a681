libpostern_a_SOURCES += audit/chain.c audit/chain.h
libpostern_a_SOURCES += audit/log.c audit/log.h
libpostern_a_SOURCES += audit/log_file.c audit/log_file.h
libpostern_a_SOURCES += audit/metrics.c audit/metrics.h
libpostern_a_SOURCES += audit/record.c audit/record.h
libpostern_a_SOURCES += audit/rotation.c audit/rotation.h
libpostern_a_SOURCES += audit/summary.c audit/summary.h
