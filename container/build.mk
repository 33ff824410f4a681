postern_SOURCES += cli/launcher.c cli/launcher.h
