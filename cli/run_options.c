#include "cli/run_options.h"

#include "cli/commands.h"
#include "cli/presets.h"
#include "cli/run_remote.h"
#include "common/units.h"
#include "proxy/control.h"

#include <stdio.h>
#include <sys/random.h>

enum { RECONNECT_SECONDS = 60 };

bool run_options_append(struct run_options *options, struct policy_strings *list, const char *item,
			struct error *err)
{
	return policy_strings_add(list, item, &options->arena) || error_memory(err);
}

static bool take_policy(struct run_options *options, const char *path, struct error *err)
{
	if (!options->review.policy)
		options->review.policy = path;
	return policy_bundle_add_file(options->bundle, path, err) &&
	       run_options_append(options, &options->request.inputs, path, err);
}

static bool take_allow(struct run_options *options, const char *host_port, struct error *err)
{
	return policy_bundle_add_allow(options->bundle, host_port, err);
}

static bool take_secret(struct run_options *options, const char *binding, struct error *err)
{
	return wallet_add_secret(options->wallet, binding, err);
}

static bool take_provider(struct run_options *options, const char *provider, struct error *err)
{
	/* A profile's file says where a credential may go. */
	bool is_file = strpbrk(provider, "/.");
	return wallet_add_provider(options->wallet, provider, err) &&
	       (!is_file || run_options_append(options, &options->request.inputs, provider, err));
}

static bool take_env(struct run_options *options, const char *variable, struct error *err)
{
	if (*variable == '=')
		return error_invalid(err, "--env needs a name before the `=`");
	return run_options_append(options, &options->request.variables, variable, err);
}

static bool take_read(struct run_options *options, const char *path, struct error *err)
{
	return run_options_append(options, &options->request.read, path, err);
}

static bool take_write(struct run_options *options, const char *path, struct error *err)
{
	return run_options_append(options, &options->request.write, path, err);
}

static bool take_log(struct run_options *options, const char *path, UNUSED struct error *err)
{
	options->request.log = path;
	return true;
}

static bool take_upstream_ca(struct run_options *options, const char *path, struct error *err)
{
	options->proxy.upstream_ca = path;
	return run_options_append(options, &options->request.inputs, path, err);
}

static bool take_publish(struct run_options *options, const char *ports, struct error *err)
{
	struct supervisor_config *config = &options->supervision;
	if (config->published_count == COUNT_OF(config->published))
		return error_limit(err, "at most %zu ports can be published", COUNT_OF(config->published));
	return publisher_parse_port(ports, &config->published[config->published_count++], err);
}

static bool take_address_range(struct run_options *options, const char *range, struct error *err)
{
	const char **slot =
		strchr(range, ':') ? &options->supervision.ipv6_range : &options->supervision.ipv4_range;
	if (*slot)
		return error_invalid(err, "--address-range can be given only once for each family");
	*slot = range;
	return true;
}

static bool take_upstream_proxy(struct run_options *options, const char *url, UNUSED struct error *err)
{
	options->proxy.upstream_proxy = url;
	return true;
}

static bool take_daemon(struct run_options *options, const char *socket, UNUSED struct error *err)
{
	options->daemon = socket;
	return true;
}

static bool read_seconds(const char *option, const char *text, unsigned *result, struct error *err)
{
	uint64_t seconds;
	if (!units_parse_duration(slice_of_string(text), &seconds) || seconds > INT32_MAX)
		return error_invalid(err, "%s takes a length of time, such as 90s or 5m, not `%s`", option,
				     text);
	*result = (unsigned)seconds;
	return true;
}

static bool take_reconnect(struct run_options *options, const char *text, struct error *err)
{
	return read_seconds("--reconnect", text, &options->reconnect_seconds, err);
}

static bool take_fence(struct run_options *options, const char *text, struct error *err)
{
	options->checks_fence = true;
	return read_seconds("--fence", text, &options->fence_seconds, err);
}

static bool take_label(struct run_options *options, const char *label, struct error *err)
{
	const char *equals = strchr(label, '=');
	if (!options->labels)
		options->labels = json_object();
	if (!equals || json_object_setn_new(options->labels, label, (size_t)(equals - label),
					    json_string(equals + 1)) != 0)
		return error_invalid(err, "--label takes NAME=VALUE, in UTF-8, not `%s`", label);
	return true;
}

static bool take_sentinel(struct run_options *options, const char *mode, struct error *err)
{
	options->supervision.sentinel.is_required = strcmp(mode, "required") == 0;
	return options->supervision.sentinel.is_required || strcmp(mode, "best_effort") == 0 ||
	       error_invalid(err, "--sentinel takes best_effort or required, not `%s`", mode);
}

static bool take_ebpf(struct run_options *options, UNUSED const char *none, UNUSED struct error *err)
{
	options->supervision.sentinel.uses_ebpf = true;
	return true;
}

static bool take_quarantine(struct run_options *options, UNUSED const char *none, UNUSED struct error *err)
{
	options->quarantines = true;
	return true;
}

static bool take_ask(struct run_options *options, UNUSED const char *nothing, UNUSED struct error *err)
{
	return options->review.asks = true;
}

static bool take_learn(struct run_options *options, const char *path, UNUSED struct error *err)
{
	options->review.learned = path;
	return true;
}

static bool take_boundary(struct run_options *options, const char *path, UNUSED struct error *err)
{
	options->review.boundary = path;
	return true;
}

static bool take_review(struct run_options *options, const char *path, struct error *err)
{
	options->review.settings = path;
	return run_options_append(options, &options->request.inputs, path, err);
}

static bool take_proposals(struct run_options *options, const char *mode, struct error *err)
{
	static const char *const modes[] = { "off", "manual", "auto" };
	for (size_t i = 0; i < COUNT_OF(modes); i++)
		if (strcmp(mode, modes[i]) == 0)
			options->review.proposals = PROPOSALS_OFF + i;
	return options->review.proposals ||
	       error_invalid(err, "--proposals takes off, manual or auto, not `%s`", mode);
}

/* What has been learned before is part of the policy, and like the boundary is kept from the workload. */
static bool prepare_review(struct run_options *options, struct error *err)
{
	const char *learned = options->review.learned;
	if ((learned && (!learn_prepare(learned, err) || !take_policy(options, learned, err))) ||
	    !clerk_open(&options->clerk, &options->review, err))
		return false;
	const char *boundary = (const char *)options->clerk.settings.boundary.at;
	return !boundary || run_options_append(options, &options->request.inputs, boundary, err);
}

static bool take_name(struct run_options *options, const char *name, struct error *err)
{
	if (!control_is_plain_name(name))
		return error_invalid(
			err,
			"--name takes up to %d letters, digits, `.`, `_` and `-`, beginning with a "
			"letter or digit, not `%s`",
			CONTROL_LONGEST_NAME, name);
	options->request.name = name;
	options->request.keep_home = true;
	return true;
}

static const struct run_option {
	const char *name, *value; /* a switch has an empty value */
	bool (*take)(struct run_options *options, const char *value, struct error *err);
	bool repeats;
	const char *help;
} table[] = {
	{ "--policy", "FILE", take_policy, true, "An OpenShell policy" },
	{ "--allow", "HOST[:PORT]", take_allow, true, "Let any program reach HOST, on port 443 by default" },
	{ "--preset", "NAME", presets_choose, true, "Add a shipped rule set, from the list below" },
	{ "--secret", "NAME@HOST[:PORT]", take_secret, true,
	  "Send your variable NAME to HOST; the sandbox gets a placeholder" },
	{ "--provider", "NAME", take_provider, true, "Attach a stored credential" },
	{ "--env", "NAME[=VALUE]", take_env, true, "Pass a variable in" },
	{ "--read", "PATH", take_read, true, "Show one more path, read-only" },
	{ "--write", "PATH", take_write, true, "Show one more path, writable" },
	{ "--publish", "[HOSTPORT:]PORT", take_publish, true,
	  "Open the sandbox's PORT on the host's loopback" },
	{ "--address-range", "IP/BITS", take_address_range, true,
	  "Take the addresses that stand for names from here" },
	{ "--ask", "", take_ask, false, "Hold what no rule allows for `postern review`" },
	{ "--learn", "FILE", take_learn, false,
	  "Let a trusted job reach public hosts; write its rules to FILE" },
	{ "--proposals", "MODE", take_proposals, false, "Let the agent propose rules: off, manual or auto" },
	{ "--boundary", "FILE", take_boundary, false, "A policy that no approval or change may exceed" },
	{ "--review", "FILE", take_review, false, "Settings for holds and notices; default: review.yaml" },
	{ "--log", "FILE", take_log, false, "Append decisions here, not to the default log" },
	{ "--upstream-ca", "FILE", take_upstream_ca, false, "Also trust these authorities for servers" },
	{ "--upstream-proxy", "URL", take_upstream_proxy, false,
	  "Leave through this proxy, or `none`; default: HTTPS_PROXY" },
	{ "--daemon", "SOCKET", take_daemon, false, "Use the shared proxy of `postern serve`" },
	{ "--remote", "HOST:PORT", run_remote_take_target, true,
	  "Use a proxy there or at vsock:CID:PORT; it picks the policy" },
	{ "--remote-cert", "FILE", run_remote_take_certificate, false,
	  "The certificate that names this workload to it" },
	{ "--remote-key", "FILE", run_remote_take_key, false, "That certificate's key" },
	{ "--remote-ca", "FILE", run_remote_take_authorities, false,
	  "Authorities of that proxy's certificate" },
	{ "--remote-name", "NAME", run_remote_take_name, false,
	  "The name in its certificate; default: HOST" },
	{ "--fence", "TIME", take_fence, false,
	  "Start only if this pod or VM is fenced in within this time" },
	{ "--reconnect", "TIME", take_reconnect, false,
	  "Wait this long, frozen, if the proxy is lost; default: 60s" },
	{ "--quarantine", "", take_quarantine, false,
	  "Freeze the sandbox when the sentinel raises a finding" },
	{ "--sentinel", "MODE", take_sentinel, false,
	  "best_effort (default), or required: never run unwatched" },
	{ "--ebpf", "", take_ebpf, false, "As root, also watch for refused files and changes of user" },
	{ "--label", "NAME=VALUE", take_label, true, "Add a label to every record" },
	{ "--name", "NAME", take_name, false, "Name the sandbox, and keep its home between runs" },
};

void run_options_print_table(void)
{
	for (size_t i = 0; i < COUNT_OF(table); i++)
		printf("  %s %-*s %s%s\n", table[i].name, 26 - (int)strlen(table[i].name), table[i].value,
		       table[i].help, table[i].repeats ? " *" : "");
	puts("\n* May be repeated.");
	presets_print_help();
}

void run_options_print_help(void)
{
	puts("usage: postern run [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
	     "Runs COMMAND in a sandbox. It can write the working directory, and has a private home and "
	     "/tmp.\n"
	     "It reaches no host unless an option allows it.\n");
	run_options_print_table();
	puts("\nThe exit status is COMMAND's, or 128+N for signal N. 125: Postern failed. 126: COMMAND "
	     "cannot "
	     "be\n"
	     "run. 127: it was not found.");
}

/* Takes --NAME VALUE or --NAME=VALUE, and moves *arguments past it. */
static bool take_option(struct run_options *options, char ***arguments, bool *seen, struct error *err)
{
	struct slice rest = slice_of_string(*(*arguments)++), name;
	bool joined = slice_cut(&rest, '=', &name);
	size_t index = 0;
	while (index < COUNT_OF(table) && !slice_equal(name, slice_of_string(table[index].name)))
		index++;
	if (index == COUNT_OF(table))
		return error_invalid(err, "there is no option %.*s; see `postern run --help`",
				     SLICE_ARGS(name));
	const struct run_option *option = &table[index];
	if (!*option->value)
		return joined ? error_invalid(err, "%s takes no value", option->name)
			      : option->take(options, NULL, err);
	const char *value = joined ? (const char *)rest.at : *(*arguments)++;
	if (!value || !*value || strcmp(value, "--") == 0)
		return error_invalid(err, "%s needs a value: %s", option->name, option->value);
	if (seen[index] && !option->repeats)
		return error_invalid(err, "%s can be given only once", option->name);
	seen[index] = true;
	return option->take(options, value, err);
}

static bool make_up_name(struct run_options *options, struct error *err)
{
	uint32_t number;
	if (getrandom(&number, sizeof number, 0) != sizeof number)
		return error_errno(err, "cannot get random bytes");
	options->request.name = arena_printf(&options->arena, "run-%08x", number);
	return options->request.name || error_memory(err);
}

bool run_options_parse(struct run_options *options, char **argv, struct error *err)
{
	*options = (struct run_options){
		.arena = arena_with_limit(64 * MIB),
		.request.launcher_arguments = argv,
		.bundle = policy_bundle_new(),
		.wallet = wallet_new(),
		.reconnect_seconds = RECONNECT_SECONDS,
	};
	if (!options->bundle || !options->wallet)
		return error_memory(err);
	bool seen[COUNT_OF(table)] = { false };
	char **arguments = argv + 1;
	while (*arguments && **arguments == '-' && strcmp(*arguments, "--") != 0) {
		options->help = command_is_help(*arguments);
		if (options->help)
			return true;
		if (!take_option(options, &arguments, seen, err))
			return false;
	}
	if (*arguments && strcmp(*arguments, "--") == 0)
		arguments++;
	if (!*arguments)
		return error_invalid(err, "name a command to run; see `postern run --help`");
	options->request.command = (const char *const *)arguments;
	for (size_t i = 0; i < COUNT_OF(table); i++)
		if (seen[i] && !run_remote_admits(options, table[i].name, err))
			return false;
	return prepare_review(options, err) && presets_apply(options, err) &&
	       (options->request.name || make_up_name(options, err));
}

void run_options_free(struct run_options *options)
{
	json_decref(options->labels);
	clerk_close(&options->clerk);
	wallet_free(options->wallet);
	policy_bundle_free(options->bundle);
	arena_free(&options->arena);
}
