/* `postern policy check`: explains one decision without touching the network. */
#include "cli/commands.h"
#include "cli/policy.h"
#include "cli/presets.h"

#include "common/file.h"
#include "common/text.h"
#include "inspect/target.h"
#include "sandbox-setup/hasher.h"

#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>

enum { MAX_ADDRESSES = 64 };

static const char usage[] =
	"usage: postern policy check [OPTION...] METHOD URL\n"
	"       postern policy check [OPTION...] HOST:PORT\n"
	"       postern policy check --batch [--policy FILE]\n\n"
	"Says what a policy decides about a request or a connection, and why. Nothing is sent.\n\n"
	"  --policy FILE          A policy *\n"
	"  --allow HOST[:PORT]    As in `postern run` *\n"
	"  --preset NAME          Likewise *\n"
	"  --binary PATH          The program that asks; without it, only rules for every program apply\n"
	"  --ancestor PATH        A program that started it, nearest first *\n"
	"  --address IP           An address that the host resolves to *\n"
	"  -H, --header 'N: V'    A request header *\n"
	"  -d, --body TEXT|@FILE  The request's body; JSON unless a header says otherwise\n"
	"  --message TEXT|@FILE   A WebSocket text message, after the upgrade that a ws:// or wss:// URL "
	"makes\n"
	"  --json                 Answer in JSON\n"
	"  --batch                Answer JSON Lines from standard input\n\n"
	"* May be repeated.\n\n"
	"The exit status is 0 if it would go through, 1 if it would be denied, and 2 for bad input.\n";

struct check {
	struct arena arena;
	struct run_options rules; /* gathered as `postern run` would */
	struct trial trial;
	struct program_image images[PROGRAM_MAX_IMAGES];
	size_t ancestor_count;
	struct slice addresses[MAX_ADDRESSES];
	bool has_rules, describes_traffic, wants_json, wants_batch, wants_help;
};

/* The sandbox sees a program by its resolved path. One that is not on this machine is taken at its word. */
static bool take_image(struct check *check, size_t index, const char *path, struct error *err)
{
	char real[PATH_MAX];
	if (index == COUNT_OF(check->images))
		return error_limit(err, "there are too many ancestors");
	struct program_image *image = &check->images[index];
	if (realpath(path, real))
		path = real;
	if (*path != '/')
		return error_invalid(err, "give the program's full path, not `%s`", path);
	AUTO(fd_closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	AUTO(hasher_freep) struct hasher *hasher = hasher_new(NULL);
	struct stat status;
	image->trust = IMAGE_TRUSTED;
	image->hashed = fd >= 0 && hasher && !fstat(fd, &status) && S_ISREG(status.st_mode) &&
			hasher_digest(hasher, fd, true, image->sha256);
	return arena_copy(&check->arena, slice_of_string(path), &image->path) || error_memory(err);
}

static bool take_text(struct check *check, const char *argument, struct slice *text, struct error *err)
{
	AUTO(buffer_free) struct buffer file = buffer_with_limit(64 * MIB);
	*text = slice_of_string(argument);
	return *argument != '@' ||
	       (file_read(argument + 1, &file, err) &&
		(arena_copy(&check->arena, buffer_slice(&file), text) || error_memory(err)));
}

static bool add_header(struct check *check, const char *line, bool is_default, struct error *err)
{
	struct slice value = slice_of_string(line), name;
	if (!slice_cut(&value, ':', &name))
		return error_invalid(err, "a header is written 'Name: value', not `%s`", line);
	return (is_default && http_fields_find(&check->trial.headers, name)) ||
	       http_fields_add(&check->trial.headers, &check->arena, name, slice_trim(value)) ||
	       error_memory(err);
}

static bool take_option(struct check *check, int option, const char *value, struct error *err)
{
	struct trial *trial = &check->trial;
	check->describes_traffic |= !strchr("paPjB", option);
	switch (option) {
	case 'p':
		check->has_rules = true;
		return policy_bundle_add_file(check->rules.bundle, value, err);
	case 'a':
		check->has_rules = true;
		return policy_bundle_add_allow(check->rules.bundle, value, err);
	case 'P':
		check->has_rules = true;
		return presets_choose(&check->rules, value, err);
	case 'b':
		trial->program.identity = PROGRAM_KNOWN;
		return take_image(check, 0, value, err);
	case 'A':
		return take_image(check, ++check->ancestor_count, value, err);
	case 'i':
		if (trial->address_count == MAX_ADDRESSES ||
		    !ip_parse(slice_of_string(value), &(struct ip){ 0 }))
			return error_invalid(err, "--address takes an IP address, at most %d times",
					     MAX_ADDRESSES);
		check->addresses[trial->address_count++] = slice_of_string(value);
		return true;
	case 'H':
		return add_header(check, value, false, err);
	case 'd':
		return take_text(check, value, &trial->body, err);
	case 'm':
		trial->has_message = true;
		return take_text(check, value, &trial->message, err);
	default:
		*(option == 'j'   ? &check->wants_json
		  : option == 'B' ? &check->wants_batch
				  : &check->wants_help) = true;
		return true;
	}
}

static bool take_options(struct check *check, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "policy", required_argument, NULL, 'p' },
		{ "allow", required_argument, NULL, 'a' },
		{ "preset", required_argument, NULL, 'P' },
		{ "binary", required_argument, NULL, 'b' },
		{ "ancestor", required_argument, NULL, 'A' },
		{ "address", required_argument, NULL, 'i' },
		{ "header", required_argument, NULL, 'H' },
		{ "body", required_argument, NULL, 'd' },
		{ "message", required_argument, NULL, 'm' },
		{ "json", no_argument, NULL, 'j' },
		{ "batch", no_argument, NULL, 'B' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	for (int option; (option = getopt_long(argc, argv, ":H:d:h", options, NULL)) != -1;) {
		if (option == '?' || option == ':')
			return error_invalid(err, "%s %s; see `postern policy check --help`",
					     argv[optind - 1],
					     option == '?' ? "is not an option" : "needs a value");
		if (!take_option(check, option, optarg, err))
			return false;
	}
	return true;
}

static bool add_upgrade_headers(struct check *check, struct error *err)
{
	return add_header(check, "Upgrade: websocket", true, err) &&
	       add_header(check, "Connection: Upgrade", true, err) &&
	       add_header(check, "Sec-WebSocket-Version: 13", true, err) &&
	       add_header(check, "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==", true, err);
}

/* The path stays exactly as it was typed. */
static bool take_url(struct check *check, const char *url, struct error *err)
{
	struct trial *trial = &check->trial;
	struct slice whole = slice_of_string(url), rest, scheme = SLICE("https"), authority;
	slice_cut(&whole, '#', &rest);
	if (!target_cut_origin(&rest, &scheme, &authority)) {
		authority = slice_first(rest, strcspn(url, "/?"));
		rest = slice_after(rest, authority.len);
	}
	bool is_plain = http_list_has(SLICE("http,ws"), scheme);
	if ((!is_plain && !http_list_has(SLICE("https,wss"), scheme)) || slice_has_byte(authority, '@') ||
	    !target_parse_authority(authority, &trial->host, &trial->port))
		return error_invalid(
			err, "`%s` is not a URL such as https://example.com/path, or a HOST:PORT", url);
	if (!trial->port)
		trial->port = is_plain ? 80 : 443;
	if (!trial->has_request && rest.len) {
		trial->has_request = true;
		trial->method = trial->body.len ? SLICE("POST") : SLICE("GET");
	}
	const char *target = arena_printf(&check->arena, "%s%.*s",
					  slice_starts_with(rest, SLICE("/")) ? "" : "/", SLICE_ARGS(rest));
	trial->target = slice_of_string(target);
	return (target || error_memory(err)) &&
	       (!trial->body.len || add_header(check, "Content-Type: application/json", true, err)) &&
	       ((ascii_lower(scheme.at[0]) != 'w' && !trial->has_message) || add_upgrade_headers(check, err));
}

static bool take_subject(struct check *check, int count, char **words, struct error *err)
{
	struct trial *trial = &check->trial;
	if (count < 1 || count > 2)
		return error_invalid(err,
				     "expected METHOD URL or HOST:PORT; see `postern policy check --help`");
	if (!check->has_rules)
		return error_invalid(err, "there is nothing to check against; give --policy FILE");
	if (check->ancestor_count && trial->program.identity != PROGRAM_KNOWN)
		return error_invalid(err, "--ancestor needs --binary");
	trial->program.images = check->images;
	trial->program.image_count = 1 + check->ancestor_count;
	trial->has_request = count == 2;
	trial->method = slice_of_string(words[0]);
	if (!take_url(check, words[count - 1], err))
		return false;
	if (!trial->address_count && ip_parse(trial->host, &(struct ip){ 0 }))
		check->addresses[trial->address_count++] = trial->host;
	trial->addresses = check->addresses;
	trial->has_addresses = trial->address_count > 0;
	return presets_apply(&check->rules, err) && policy_bundle_finish(check->rules.bundle, true, err);
}

static bool take_batch(struct check *check, int count, struct error *err)
{
	if (count || check->describes_traffic)
		return error_invalid(
			err, "--batch reads its requests from standard input, and takes no other option "
			     "than --policy, --preset and --allow");
	return presets_apply(&check->rules, err) && policy_bundle_finish(check->rules.bundle, false, err);
}

/* In YAML's flow style, cut short where it nests deeply. */
static void add_node(struct buffer *out, const struct conf_node *node, unsigned depth)
{
	enum { MAX_DEPTH = 4, MAX_ITEMS = 8 };
	bool is_mapping = node->kind == CONF_MAPPING;
	if (node->kind != CONF_SEQUENCE && !is_mapping) {
		text_add_printable(out, node->text);
		return;
	}
	size_t shown = depth < MAX_DEPTH ? size_min(node->count, MAX_ITEMS) : 0;
	buffer_add_string(out, is_mapping ? "{" : "[");
	for (size_t i = 0; i < shown * (is_mapping ? 2 : 1); i++) {
		buffer_add_string(out, !i ? "" : is_mapping && i % 2 ? ": " : ", ");
		add_node(out, node->items[i], depth + 1);
	}
	buffer_printf(out, "%s%s",
		      shown == node->count ? ""
		      : shown              ? ", ..."
					   : "...",
		      is_mapping ? "}" : "]");
}

void command_policy_add_row(struct buffer *out, const char *label, struct slice text)
{
	if (!text.len)
		return;
	buffer_printf(out, "  %-9s", label);
	text_add_printable(out, text);
	buffer_add_byte(out, '\n');
}

void command_policy_add_place(struct buffer *out, const char *label, const struct conf_node *node,
			      bool in_full)
{
	if (!node)
		return;
	buffer_printf(out, "  %-9s", label);
	text_add_printable(out, slice_of_string(node->source));
	if (node->line) {
		buffer_printf(out, ":%u:%u  ", node->line, node->column);
		add_node(out, node, conf_find(node, "host") && !in_full ? 3 : 0);
	}
	buffer_add_byte(out, '\n');
}

static void explain(const struct trial_result *result, struct buffer *out)
{
	const struct policy_decision *decision = &result->decision;
	buffer_printf(out, "%s: ", policy_verdict_name(decision->verdict));
	text_add_printable(out, decision->reason);
	buffer_printf(out, "\n  %-9s%s (%s)\n", "code", decision->code, decision->layer);
	command_policy_add_row(out, "entry", decision->entry);
	command_policy_add_place(out, "at", decision->origin, false);
	command_policy_add_place(out, "nearest", result->nearest_rule, false);
	if (decision->verdict) {
		command_policy_add_row(out, "sent as", result->upstream_target);
		command_policy_add_row(out, "body", result->body_replaced ? result->body : SLICE_EMPTY);
	}
}

static int run(struct check *check, int argc, char **argv)
{
	AUTO(buffer_free) struct buffer out = buffer_with_limit(TRIAL_MEMORY);
	struct trial_result result;
	struct error err;
	bool ok = (check->rules.bundle || error_memory(&err)) && take_options(check, argc, argv, &err);
	if (ok && check->wants_help) {
		fputs(usage, stdout);
		return EXIT_SUCCESS;
	}
	if (!ok || !(check->wants_batch ? take_batch(check, argc - optind, &err)
					: take_subject(check, argc - optind, argv + optind, &err))) {
		report("%s", err.cause);
		return EXIT_USAGE;
	}
	if (check->wants_batch)
		return command_policy_batch(check->has_rules ? MOVE(check->rules.bundle) : NULL);
	command_policy_report_warnings(check->rules.bundle);
	trial_run(policy_bundle_policy(check->rules.bundle), &check->trial, true, &check->arena, &result);
	if (check->trial.program.identity != PROGRAM_KNOWN &&
	    strcmp(result.decision.code, "binary_not_allowed") == 0)
		report("say which program asks, with --binary PATH");
	(check->wants_json ? trial_write_json : explain)(&result, &out);
	return file_write_all(STDOUT_FILENO, buffer_slice(&out)) && result.decision.verdict ? EXIT_SUCCESS
											    : EXIT_FAILURE;
}

int command_policy_check(int argc, char **argv)
{
	struct check check = { .arena = arena_with_limit(TRIAL_MEMORY),
			       .rules = { .arena = arena_with_limit(TRIAL_MEMORY),
					  .bundle = policy_bundle_new() },
			       .trial.program.identity = PROGRAM_ANONYMOUS };
	int status = run(&check, argc, argv);
	run_options_free(&check.rules);
	arena_free(&check.arena);
	return status;
}
