libpostern_a_SOURCES += sandbox-setup/handoff.h
libpostern_a_SOURCES += sandbox-setup/capture.h
libpostern_a_SOURCES += sandbox-setup/supervisor.h
