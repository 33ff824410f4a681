libpostern_a_SOURCES += dnspin/answer.c dnspin/answer.h
libpostern_a_SOURCES += dnspin/names.c dnspin/names.h
check_PROGRAMS += tests/unit/test_names
check_PROGRAMS += tests/unit/test_answer
libpostern_a_SOURCES += dnspin/resolver.c dnspin/resolver.h
