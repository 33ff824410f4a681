fuzz_sources = tests/fuzz/fuzz.c tests/fuzz/fuzz.h cli/serve_config.c cli/policy_messages.c
fuzz_sources += tests/fuzz/bodies.c
fuzz_sources += tests/fuzz/connections.c
fuzz_sources += tests/fuzz/containers.c
fuzz_sources += tests/fuzz/credentials.c
fuzz_sources += tests/fuzz/files.c
fuzz_sources += tests/fuzz/http1.c
fuzz_sources += tests/fuzz/http2.c
fuzz_sources += tests/fuzz/models.c
fuzz_sources += tests/fuzz/policies.c
fuzz_sources += tests/fuzz/remote.c
fuzz_sources += tests/fuzz/streams.c

check_PROGRAMS += tests/unit/test_fuzz_seeds
tests_unit_test_fuzz_seeds_SOURCES = tests/unit/test_fuzz_seeds.c $(fuzz_sources)

# It needs clang: scripts/fuzz builds it.
EXTRA_PROGRAMS += tests/fuzz/fuzzer
CLEANFILES += tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = tests/fuzz/fuzzer.c $(fuzz_sources)
tests_fuzz_fuzzer_LDADD = $(postern_LDADD)
tests_fuzz_fuzzer_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer
