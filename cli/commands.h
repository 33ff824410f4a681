/* One function for each command. argv[0] is the command's name; the result is the exit status. */
#pragma once

#include <stdbool.h>

enum { EXIT_USAGE = 2 };

int command_console(int argc, char **argv);
int command_container(int argc, char **argv);
int command_runtime(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_help(int argc, char **argv);
int command_policy(int argc, char **argv);
int command_review(int argc, char **argv);
int command_run(int argc, char **argv);
int command_secret(int argc, char **argv);
int command_log(int argc, char **argv);
int command_log_verify(int argc, char **argv);
int command_why(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_ps(int argc, char **argv);
int command_events(int argc, char **argv);
int command_freeze(int argc, char **argv);
int command_resume(int argc, char **argv);
int command_stop(int argc, char **argv);

/* Accepts NULL. */
bool command_is_help(const char *argument);

/* If argv[*index] is `name VALUE` or `name=VALUE`, sets *value and moves *index to its last word. */
bool command_option(char **argv, int *index, const char *name, const char **value);
