libpostern_a_SOURCES += dnspin/answer.c dnspin/answer.h
libpostern_a_SOURCES += dnspin/names.c dnspin/names.h
