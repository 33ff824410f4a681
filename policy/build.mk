libpostern_a_SOURCES += policy/address.h
libpostern_a_SOURCES += policy/bundle.h
libpostern_a_SOURCES += policy/policy.h
