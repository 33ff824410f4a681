postern_SOURCES += cli/commands.h cli/main.c
