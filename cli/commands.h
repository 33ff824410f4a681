/* One function for each command. argv[0] is the command's name; the result is the exit status. */
#pragma once

enum { EXIT_USAGE = 2 };

int command_doctor(int argc, char **argv);
int command_help(int argc, char **argv);
int command_policy(int argc, char **argv);
int command_run(int argc, char **argv);
int command_secret(int argc, char **argv);
int command_log(int argc, char **argv);
int command_log_verify(int argc, char **argv);
int command_why(int argc, char **argv);
