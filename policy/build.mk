libpostern_a_SOURCES += policy/address.c policy/address.h
libpostern_a_SOURCES += policy/bundle.h
libpostern_a_SOURCES += policy/policy.h
libpostern_a_SOURCES += policy/glob.h policy/glob_compile.c policy/glob_match.c policy/glob_overlap.c
libpostern_a_SOURCES += policy/glob_parse.c policy/glob_parse.h
libpostern_a_SOURCES += policy/ceiling.c policy/ceiling.h
