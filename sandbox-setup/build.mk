libpostern_a_SOURCES += sandbox-setup/handoff.h
