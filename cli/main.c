#include "config.h"

#include "cli/commands.h"
#include "common/error.h"
#include "container/berth.h"

#include <stdio.h>
#include <string.h>

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", command_run, "Run a command in a sandbox" },
	{ "container", command_container, "Run a container with Podman, Docker or runc" },
	{ "policy", command_policy, "Validate a policy, or explain what it decides" },
	{ "secret", command_secret, "Store credentials for sandboxes to use" },
	{ "doctor", command_doctor, "Check what this machine supports" },
	{ "log", command_log, "Read, follow, sum up or verify the decision log" },
	{ "why", command_why, "Show one decision in full" },
	{ "review", command_review, "Approve or reject what was denied or is waiting" },
	{ "console", command_console, "Watch, review and steer in a browser" },
	{ "serve", command_serve, "Run one proxy for many sandboxes" },
	{ "ps", command_ps, "List running sandboxes" },
	{ "events", command_events, "List what the sentinel has seen in a sandbox" },
	{ "freeze", command_freeze, "Stop a sandbox's traffic and processes" },
	{ "resume", command_resume, "Let a frozen sandbox go on" },
	{ "stop", command_stop, "End a sandbox" },
	{ "runtime", command_runtime, "The OCI runtime that container engines call" },
	{ "help", command_help, "Show this text" },
};

bool command_is_help(const char *argument)
{
	return argument && (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0);
}

bool command_option(char **argv, int *index, const char *name, const char **value)
{
	size_t len = strlen(name);
	const char *argument = argv[*index];
	if (strncmp(argument, name, len) != 0 ||
	    !(argument[len] ? argument[len] == '=' : argv[*index + 1] != NULL))
		return false;
	*value = argument[len] ? argument + len + 1 : argv[++*index];
	return true;
}

static void print_usage(FILE *to)
{
	fputs("usage: postern COMMAND [ARGUMENT...]\n"
	      "       postern --version\n\n"
	      "Postern runs a program with no network but what a policy allows, and keeps its credentials\n"
	      "outside.\n\n",
	      to);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		fprintf(to, "  %-9s  %s\n", commands[i].name, commands[i].summary);
	fputs("\n`postern COMMAND --help` lists a command's options.\n", to);
}

int command_help(UNUSED int argc, UNUSED char **argv)
{
	print_usage(stdout);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc && strcmp(basename(argv[0]), BERTH_RUNTIME_NAME) == 0)
		return command_runtime(argc, argv);
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("postern " PACKAGE_VERSION);
		return EXIT_SUCCESS;
	}
	if (command_is_help(argv[1]))
		return command_help(argc, argv);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (strcmp(argv[1], commands[i].name) == 0)
			return commands[i].run(argc - 1, argv + 1);
	report("there is no command `%s`; see `postern --help`", argv[1]);
	return EXIT_USAGE;
}
