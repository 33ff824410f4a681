libpostern_a_SOURCES += policy/address.c policy/address.h
libpostern_a_SOURCES += policy/bundle.c policy/bundle.h
libpostern_a_SOURCES += policy/policy.h
libpostern_a_SOURCES += policy/glob.h policy/glob_compile.c policy/glob_match.c policy/glob_overlap.c
libpostern_a_SOURCES += policy/glob_parse.c policy/glob_parse.h
libpostern_a_SOURCES += policy/ceiling.c policy/ceiling.h
libpostern_a_SOURCES += policy/language.c policy/model.h
libpostern_a_SOURCES += policy/load.c policy/load.h policy/load_ambiguity.c policy/load_endpoint.c
libpostern_a_SOURCES += policy/load_index.c policy/load_middleware.c policy/load_rules.c policy/load_sandbox.c
libpostern_a_SOURCES += policy/connection.c
libpostern_a_SOURCES += policy/decision.c policy/decision.h
libpostern_a_SOURCES += policy/middleware.c
libpostern_a_SOURCES += policy/nearest.c
libpostern_a_SOURCES += policy/request.c policy/request_graphql.c policy/request_rpc.c
libpostern_a_SOURCES += policy/rules.c policy/rules.h policy/rules_arguments.c
libpostern_a_SOURCES += policy/scope.c policy/scope.h
libpostern_a_SOURCES += policy/upgrade.c

# For scripts/bench. It is built with the tests, so that it cannot rot.
EXTRA_PROGRAMS = scripts/benchmark/policy_scale
check_DATA = scripts/benchmark/policy_scale
CLEANFILES += scripts/benchmark/policy_scale

check_PROGRAMS += tests/unit/test_glob
check_PROGRAMS += tests/unit/test_policy
libpostern_a_SOURCES += policy/export.c policy/export.h
libpostern_a_SOURCES += policy/trial.c policy/trial.h
libpostern_a_SOURCES += policy/prove.c policy/prove.h policy/prove_search.h policy/prove_sandbox.c
libpostern_a_SOURCES += policy/prove_shape.c policy/prove_shape.h policy/prove_split.c policy/prove_probe.c
libpostern_a_SOURCES += policy/prove_connection.c policy/prove_program.c policy/prove_request.c
libpostern_a_SOURCES += policy/prove_details.c policy/prove_graphql.c policy/prove_rpc.c policy/prove_words.c
check_PROGRAMS += tests/unit/test_prove
libpostern_a_SOURCES += policy/prove.h
libpostern_a_SOURCES += policy/draft.c policy/draft.h policy/draft_describe.c
libpostern_a_SOURCES += policy/boundary.h
