/* `postern policy`, and its subcommands `validate` and `schema`. */
#include "cli/policy.h"

#include "cli/commands.h"

#include <stdio.h>

static bool validate_file(const char *path)
{
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	struct error err;
	bool is_valid = (bundle || error_memory(&err)) && policy_bundle_add_file(bundle, path, &err) &&
			policy_bundle_finish(bundle, false, &err);
	if (is_valid) {
		command_policy_report_warnings(bundle);
		command_policy_write_line(STDOUT_FILENO, path, ": valid");
	} else {
		command_policy_write_line(STDERR_FILENO, err.cause, "");
	}
	return is_valid;
}

static int validate(int argc, char **argv)
{
	int status = EXIT_SUCCESS;
	if (argc < 2) {
		report("usage: postern policy validate FILE...");
		return EXIT_USAGE;
	}
	for (int i = 1; i < argc; i++)
		if (!validate_file(argv[i]))
			status = EXIT_FAILURE;
	return status;
}

static int print_schema(UNUSED int argc, UNUSED char **argv)
{
	json_auto_t *schema = policy_json_schema();
	return !json_dumpf(schema, stdout, JSON_INDENT(2)) && puts("") != EOF ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct subcommand {
	const char *name, *arguments;
	int (*run)(int argc, char **argv);
	bool has_own_help;
	const char *summary;
} subcommands[] = {
	{ "validate", "FILE...", validate, false, "Report errors and warnings, as FILE:LINE:COLUMN: cause" },
	{ "check", "[OPTION...] METHOD URL", command_policy_check, true, "Explain one decision, offline" },
	{ "prove", "FILE --within BOUNDARY", command_policy_prove, true,
	  "Prove that a policy allows nothing beyond another" },
	{ "diff", "OLD NEW", command_policy_prove, true, "Say what a change newly allows" },
	{ "set", "SANDBOX FILE", command_policy_set, true, "Replace a running sandbox's network rules" },
	{ "status", "[SANDBOX...]", command_policy_status, true, "Show which policy running sandboxes have" },
	{ "schema", "", print_schema, false, "Print a JSON Schema of policies, for editors" },
};

static int print_usage(FILE *to, int status)
{
	fputs("usage: postern policy COMMAND [ARGUMENT...]\n\n", to);
	for (size_t i = 0; i < COUNT_OF(subcommands); i++)
		fprintf(to, "  %s %-*s %s\n", subcommands[i].name, 28 - (int)strlen(subcommands[i].name),
			subcommands[i].arguments, subcommands[i].summary);
	return status;
}

int command_policy(int argc, char **argv)
{
	if (argc < 2)
		return print_usage(stderr, EXIT_USAGE);
	if (command_is_help(argv[1]))
		return print_usage(stdout, EXIT_SUCCESS);
	for (const struct subcommand *command = subcommands; command < subcommands + COUNT_OF(subcommands);
	     command++)
		if (strcmp(argv[1], command->name) == 0)
			return command_is_help(argv[2]) && !command->has_own_help
				       ? print_usage(stdout, EXIT_SUCCESS)
				       : command->run(argc - 1, argv + 1);
	report("there is no command `policy %s`; see `postern policy --help`", argv[1]);
	return EXIT_USAGE;
}
