libpostern_a_SOURCES += conf/json_schema.c conf/schema.c conf/schema.h
libpostern_a_SOURCES += conf/yaml.c conf/yaml.h
libpostern_a_SOURCES += conf/registry.c conf/registry.h
libpostern_a_SOURCES += conf/apt_sources.c conf/apt_sources.h
libpostern_a_SOURCES += conf/shipped.h

SHIPPED_FILES = conf/profiles/anthropic.yaml conf/profiles/aws.yaml conf/profiles/github.yaml \
	conf/profiles/gitlab.yaml conf/profiles/google.yaml conf/profiles/npm.yaml conf/profiles/openai.yaml \
	conf/profiles/pypi.yaml conf/profiles/slack.yaml
SHIPPED_FILES += conf/presets/apt.yaml conf/presets/cargo.yaml conf/presets/claude-code.yaml \
	conf/presets/codex.yaml conf/presets/github.yaml conf/presets/github-write.yaml conf/presets/go.yaml \
	conf/presets/npm.yaml conf/presets/pip.yaml

EXTRA_DIST += conf/embed $(SHIPPED_FILES)
CLEANFILES += conf/shipped.c
nodist_libpostern_a_SOURCES += conf/shipped.c
conf/shipped.c: conf/embed conf/build.mk $(SHIPPED_FILES)
	$(AM_V_GEN)$(MKDIR_P) conf && (cd $(srcdir) && conf/embed $(SHIPPED_FILES)) >$@.new && mv $@.new $@
check_PROGRAMS += tests/unit/test_conf
libpostern_a_SOURCES += conf/emit.c conf/emit.h
libpostern_a_SOURCES += conf/json.c conf/json.h
