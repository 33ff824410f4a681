/* `postern policy prove` and `postern policy diff`. */
#include "cli/commands.h"
#include "cli/policy.h"

#include "common/file.h"
#include "common/text.h"
#include "policy/model.h"
#include "policy/prove.h"

#include <getopt.h>
#include <stdio.h>

enum { EXIT_UNDECIDED = 3, MAX_GAINS = 200, MAX_LOSSES = 20, MAX_REPLAY = 4096 };

static const char usage[] =
	"usage: postern policy prove [OPTION...] FILE --within BOUNDARY\n"
	"       postern policy diff [OPTION...] OLD NEW\n\n"
	"`prove` shows that FILE allows nothing beyond BOUNDARY, or gives a request that does.\n"
	"`diff` says what NEW allows that OLD does not, and what it no longer allows.\n\n"
	"  --network-only   Leave out files, Landlock and the user\n"
	"  --steps N        Give up after N steps; the default, 50000000, is a few seconds\n"
	"  --json           Answer in JSON\n\n"
	"The exit status is 0 if nothing more is allowed, 1 if something is, 2 for bad input, and 3 if that\n"
	"could not be decided.\n";

struct version {
	const char *path;
	struct policy_bundle *bundle;
};

struct comparison {
	struct version policy, boundary;
	struct proof_options options;
	bool is_diff, wants_json, wants_help;
	struct buffer out;
};

static bool take_option(struct comparison *c, int option, const char *word, struct error *err)
{
	if (option == 'w' && !c->is_diff && !c->boundary.path)
		c->boundary.path = optarg;
	else if (option == 's')
		return (slice_to_uint(slice_of_string(optarg), INT64_MAX, &c->options.max_steps) &&
			c->options.max_steps) ||
		       error_invalid(err, "--steps takes a positive number, not `%s`", optarg);
	else if (option == 'n' || option == 'j' || option == 'h')
		*(option == 'n'   ? &c->options.network_only
		  : option == 'j' ? &c->wants_json
				  : &c->wants_help) = true;
	else if (option == 'w')
		return error_invalid(err, "--within is for `prove`, which takes one");
	else
		return error_invalid(err, "%s %s; see `postern policy prove --help`", word,
				     option == ':' ? "needs a value" : "is not an option");
	return true;
}

static bool take_arguments(struct comparison *c, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "within", required_argument, NULL, 'w' }, { "steps", required_argument, NULL, 's' },
		{ "network-only", no_argument, NULL, 'n' }, { "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },         { 0 },
	};
	for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;)
		if (!take_option(c, option, argv[optind - 1], err))
			return false;
	if (c->is_diff && optind < argc)
		c->boundary.path = argv[optind++];
	c->policy.path = argv[optind];
	return c->wants_help || (c->boundary.path && argc - optind == 1) ||
	       error_invalid(err, "usage: postern policy %s",
			     c->is_diff ? "diff OLD NEW" : "prove FILE --within BOUNDARY");
}

static bool load(struct version *version, struct error *err)
{
	version->bundle = policy_bundle_new();
	return (version->bundle || error_memory(err)) &&
	       policy_bundle_add_file(version->bundle, version->path, err) &&
	       policy_bundle_finish(version->bundle, false, err);
}

static void prove(const struct comparison *c, const struct version *policy, const struct version *boundary,
		  size_t max_excesses, struct proof *proof)
{
	struct proof_options options = c->options;
	options.max_excesses = max_excesses;
	policy_prove(policy_bundle_policy(policy->bundle), policy_bundle_policy(boundary->bundle), options,
		     proof);
}

static void add_line(struct buffer *out, const char *prefix, const char *text)
{
	buffer_add_string(out, prefix);
	text_add_printable(out, slice_of_string(text));
	buffer_add_byte(out, '\n');
}

/* For a shell. */
static void add_quoted(struct buffer *out, struct slice text)
{
	buffer_add_byte(out, '\'');
	for (struct slice piece; text.len;) {
		bool has_quote = slice_cut(&text, '\'', &piece);
		buffer_add(out, piece);
		buffer_add_string(out, has_quote ? "'\\''" : "");
	}
	buffer_add_byte(out, '\'');
}

static void add_replay(struct comparison *c, const struct trial *trial)
{
	AUTO(buffer_free)
	struct buffer input = buffer_with_limit(MAX_REPLAY), command = buffer_with_limit(MIB);
	trial_write_input(trial, &input);
	buffer_add_string(&command, "printf '%s\\n' ");
	add_quoted(&command, buffer_slice(&input));
	buffer_add_string(&command, " | postern policy check --batch --policy ");
	add_quoted(&command, slice_of_string(c->boundary.path));
	command_policy_add_row(&c->out, "replay",
			       input.failed ? SLICE("it is too long to show here, but --json gives it")
					    : buffer_slice(&command));
}

static const struct conf_node *origin_of(const struct excess *excess)
{
	return excess->endpoint ? excess->endpoint->node : excess->granted.origin;
}

static void add_grounds(struct comparison *c, const struct excess *excess)
{
	command_policy_add_row(&c->out, "also", slice_of_string(excess->also));
	command_policy_add_row(&c->out, "entry",
			       excess->endpoint ? excess->endpoint->entry->name : excess->granted.entry);
	command_policy_add_place(&c->out, "by", origin_of(excess), true);
	if (excess->kind != EXCESS_TRAFFIC)
		return;
	command_policy_add_row(&c->out, c->is_diff ? "before" : "refused", excess->refused.reason);
	if (!c->is_diff || strcmp(excess->refused.code, "deny_rule") == 0)
		command_policy_add_place(&c->out, "at", excess->refused.origin, false);
	if (!c->is_diff)
		add_replay(c, &excess->trial);
}

static void write_proof(struct comparison *c, const struct proof *proof)
{
	if (proof->excesses) {
		add_line(&c->out, "exceeds: ", proof->excesses->words);
		add_grounds(c, proof->excesses);
	} else {
		add_line(&c->out, proof->doubt ? "undecided: " : "within: ", proof->summary);
	}
}

static bool share_grounds(const struct excess *a, const struct excess *b)
{
	return !a->also && !b->also && origin_of(a) == origin_of(b) &&
	       slice_equal(a->refused.reason, b->refused.reason);
}

static void write_changes(struct comparison *c, const struct proof *proof, bool are_gains)
{
	const char *heading = are_gains ? "newly allowed" : "no longer allowed";
	if (proof->result == PROOF_WITHIN)
		buffer_printf(&c->out, "Nothing is %s.\n", are_gains ? heading : "taken away");
	else
		buffer_printf(&c->out, "What is %s:\n", heading);
	bool continues = false;
	for (const struct excess *excess = proof->excesses; excess; excess = excess->next) {
		add_line(&c->out, !are_gains ? "- " : continues ? "+ " : "\n+ ", excess->words);
		continues = excess->next && share_grounds(excess, excess->next);
		if (are_gains && !continues)
			add_grounds(c, excess);
	}
	if (proof->doubt)
		add_line(&c->out, "\nThere may be more: ", proof->doubt);
}

static void add_json_excess(struct buffer *out, const struct excess *excess)
{
	static const char *const kinds[] = { "traffic", "setting", "sandbox" };
	const struct conf_node *origin = origin_of(excess);
	buffer_printf(out, "{\"kind\": \"%s\"", kinds[excess->kind]);
	text_add_json_member(out, "words", slice_of_string(excess->words));
	text_add_json_member(out, "also", slice_of_string(excess->also));
	text_add_json_member(out, "setting", slice_of_string(excess->setting));
	if (origin)
		buffer_printf(out, ", \"line\": %u", origin->line);
	if (excess->kind == EXCESS_TRAFFIC) {
		text_add_json_member(out, "code", slice_of_string(excess->refused.code));
		text_add_json_member(out, "reason", excess->refused.reason);
	}
	if (excess->kind != EXCESS_SANDBOX && buffer_add_string(out, ", \"check\": "))
		trial_write_input(&excess->trial, out);
	buffer_add_byte(out, '}');
}

static void add_json_list(struct buffer *out, const char *name, const struct proof *proof)
{
	buffer_printf(out, ", \"%s\": [", name);
	for (const struct excess *excess = proof->excesses; excess; excess = excess->next) {
		add_json_excess(out, excess);
		buffer_add_string(out, excess->next ? ", " : "");
	}
	buffer_printf(out, "], \"%s_complete\": %s", name, proof->doubt ? "false" : "true");
}

static void write_json(struct comparison *c, const struct proof *gains, const struct proof *losses)
{
	static const char *const results[] = { "undecided", "within", "exceeds" };
	buffer_printf(&c->out, "{\"result\": \"%s\"", results[gains->result]);
	text_add_json_member(&c->out, "summary", slice_of_string(gains->summary));
	if (c->is_diff) {
		add_json_list(&c->out, "added", gains);
		add_json_list(&c->out, "removed", losses);
	} else if (gains->excesses && buffer_add_string(&c->out, ", \"counterexample\": ")) {
		add_json_excess(&c->out, gains->excesses);
	}
	buffer_add_string(&c->out, "}\n");
}

static int compare(struct comparison *c)
{
	AUTO(proof_free) struct proof gains = { 0 }, losses = { 0 };
	prove(c, &c->policy, &c->boundary, c->is_diff ? MAX_GAINS : 1, &gains);
	if (c->is_diff)
		prove(c, &c->boundary, &c->policy, MAX_LOSSES, &losses);
	if (c->wants_json) {
		write_json(c, &gains, &losses);
	} else if (c->is_diff) {
		write_changes(c, &gains, true);
		buffer_add_byte(&c->out, '\n');
		write_changes(c, &losses, false);
	} else {
		write_proof(c, &gains);
	}
	if (c->out.failed || !file_write_all(STDOUT_FILENO, buffer_slice(&c->out))) {
		report("cannot write the answer");
		return EXIT_UNDECIDED;
	}
	return gains.result == PROOF_WITHIN ? EXIT_SUCCESS : gains.excesses ? EXIT_FAILURE : EXIT_UNDECIDED;
}

int command_policy_prove(int argc, char **argv)
{
	struct comparison c = { .is_diff = strcmp(argv[0], "diff") == 0,
				.out = buffer_with_limit(PROOF_MAX_MEMORY) };
	struct error err;
	int status = EXIT_USAGE;
	if (!take_arguments(&c, argc, argv, &err) ||
	    (!c.wants_help && !(load(&c.policy, &err) && load(&c.boundary, &err)))) {
		report("%s", err.cause);
	} else if (c.wants_help) {
		status = fputs(usage, stdout) == EOF ? EXIT_USAGE : EXIT_SUCCESS;
	} else {
		command_policy_report_warnings(c.boundary.bundle);
		command_policy_report_warnings(c.policy.bundle);
		status = compare(&c);
	}
	policy_bundle_free(c.policy.bundle);
	policy_bundle_free(c.boundary.bundle);
	buffer_free(&c.out);
	return status;
}
