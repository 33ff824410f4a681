#include "review/notice.h"

#include "common/file.h"
#include "common/text.h"
#include "conf/json.h"
#include "credstore/web.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/hmac.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#define PAGERDUTY_URL "https://events.pagerduty.com/v2/enqueue"

enum { COMMAND_SECONDS = 30, LONGEST_TITLE = 900 };

static const char *const formats[] = { "webhook", "slack", "teams", "pagerduty", "command", NULL };
static const char *const events[] = { "hold", "escalation", "proposal", "finding", "suggestion", NULL };
static const struct conf_type format_type = { CONF_CHOICE, .choices = formats };
static const struct conf_type event_type = { CONF_CHOICE, .choices = events };

static const struct conf_key keys[] = {
	{ CONF_KEY(struct notice_target, type), &format_type, "How it is sent", .required = true },
	{ CONF_KEY(struct notice_target, url), &conf_string, .help = "Where to post it" },
	{ CONF_KEY(struct notice_target, secret_file), &conf_string,
	  .help = "Holds a webhook's signing key, or PagerDuty's routing key" },
	{ CONF_KEY(struct notice_target, command), &conf_string,
	  .help = "For the shell, which gets the text on standard input" },
	{ CONF_KEY(struct notice_target, events), CONF_LIST_OF(&event_type),
	  .help = "By default, all but `suggestion`" },
	{ 0 },
};
const struct conf_type notice_target_type = CONF_RECORD_OF(struct notice_target, keys);

static bool needs_secret(const struct notice_target *target)
{
	return target->type == NOTICE_WEBHOOK || target->type == NOTICE_PAGERDUTY;
}

bool notice_check_target(const struct notice_target *target, struct error *err)
{
	const char *missing = NULL;
	if (target->type == NOTICE_COMMAND && !target->command.len)
		missing = "command";
	else if (target->type < NOTICE_PAGERDUTY && !target->url.len)
		missing = "url";
	else if (needs_secret(target) && !target->secret_file.len)
		missing = "secret_file";
	return !missing || conf_error(err, target->node, "a notice of type %s needs `%s`",
				      formats[target->type - 1], missing);
}

static bool wants(const struct notice_target *target, const char *event)
{
	CONF_EACH (const int, choice, target->events)
		if (*choice && strcmp(events[*choice - 1], event) == 0)
			return true;
	return !target->events.count && strcmp(event, "suggestion") != 0;
}

bool notice_is_wanted(struct conf_list targets, const char *event)
{
	CONF_EACH (const struct notice_target, target, targets)
		if (wants(target, event))
			return true;
	return false;
}

/* Slack and Teams get the title as plain text, where neither makes a link or a mention of it. */
static json_t *word_for(const struct notice_target *target, json_t *plain, struct slice secret)
{
	const char *title = json_text_at(plain, "title"), *hint = json_text_at(plain, "hint");
	json_auto_t *text = json_sprintf("%s\n%s", title, hint);
	if (target->type == NOTICE_SLACK)
		return json_pack("{ss++ s[{ss s{ss sO sb}}]}", "text", "Postern has a new ",
				 json_text_at(plain, "event"), ".", "blocks", "type", "section", "text",
				 "type", "plain_text", "text", text, "emoji", false);
	if (target->type == NOTICE_TEAMS)
		return json_pack("{ss s[{ss s{ss ss s[{ss s[{ss sO}]}]}}]}", "type", "message", "attachments",
				 "contentType", "application/vnd.microsoft.card.adaptive", "content", "type",
				 "AdaptiveCard", "version", "1.2", "body", "type", "RichTextBlock", "inlines",
				 "type", "TextRun", "text", text);
	if (target->type == NOTICE_PAGERDUTY)
		return json_pack("{ss% ss ss s{ss ss ss sO}}", "routing_key", secret.at, secret.len,
				 "event_action", "trigger", "dedup_key", json_text_at(plain, "id"), "payload",
				 "summary", title, "source", json_text_at(plain, "sandbox"), "severity",
				 json_says(plain, "event", "escalation") ||
						 json_says(plain, "event", "finding")
					 ? "error"
					 : "warning",
				 "custom_details", plain);
	return json_incref(plain);
}

/* The body holds the time, so a receiver can refuse one that is replayed. */
static bool sign(struct web_call *call, struct slice key, struct arena *arena)
{
	uint8_t digest[EVP_MAX_MD_SIZE];
	unsigned size = 0;
	struct slice signature;
	AUTO(buffer_free) struct buffer text = buffer_with_limit(KIB);
	if (!HMAC(EVP_sha256(), key.at, (int)key.len, call->body.at, call->body.len, digest, &size))
		return false;
	buffer_add_string(&text, "sha256=");
	text_add_hex(&text, slice_of(digest, size));
	return arena_copy(arena, buffer_slice(&text), &signature) &&
	       http_fields_add(&call->fields, arena, SLICE("Postern-Signature"), signature);
}

static bool post(const struct notice_target *target, json_t *plain, struct error *err)
{
	AUTO(buffer_free) struct buffer file = buffer_for_secrets(4 * KIB);
	AUTO(arena_free) struct arena arena = arena_with_limit(MIB);
	if (needs_secret(target) && !file_read_line((const char *)target->secret_file.at, &file, err))
		return false;
	struct slice secret = buffer_slice(&file);
	json_auto_t *message = word_for(target, plain, secret);
	AUTO(freep) char *body = json_dumps(message, JSON_COMPACT);
	AUTO(web_call_free)
	struct web_call call = { .url = target->url.len ? (const char *)target->url.at : PAGERDUTY_URL,
				 .body = slice_of_string(body) };
	if (!body ||
	    !http_fields_add(&call.fields, &arena, SLICE("Content-Type"), SLICE("application/json")) ||
	    (target->type == NOTICE_WEBHOOK && !sign(&call, secret, &arena)))
		return error_memory(err);
	if (web_call_run(&call, err))
		return call.status / 100 == 2 ||
		       error_invalid(err, "the server answered with status %ld", call.status);
	/* A chat's URL is its secret. */
	const struct error cause = *err;
	const char *url = strstr(cause.cause, call.url);
	return url ? error_invalid(err, "%.*sits URL%s", (int)(url - cause.cause), cause.cause,
				   url + strlen(call.url))
		   : false;
}

static _Noreturn void become_command(const char *command, int input, json_t *plain)
{
	const char *json = json_dumps(plain, JSON_COMPACT);
	int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	alarm(COMMAND_SECONDS);
	/* Not where the sandbox can write. */
	if (json && chdir("/") == 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(nowhere, STDOUT_FILENO) >= 0 &&
	    setenv("POSTERN_NOTICE", json, 1) == 0 &&
	    setenv("POSTERN_TITLE", json_text_at(plain, "title"), 1) == 0)
		execl("/bin/sh", "sh", "-c", command, NULL);
	_exit(127);
}

static bool run_command(const struct notice_target *target, json_t *plain, struct error *err)
{
	AUTO(fd_closep) int input = memfd_create("postern-notice", MFD_CLOEXEC);
	int status = 0;
	if (input < 0 ||
	    dprintf(input, "%s\n\n%s\n", json_text_at(plain, "title"), json_text_at(plain, "hint")) < 0 ||
	    lseek(input, 0, SEEK_SET) != 0)
		return error_errno(err, "cannot run its command");
	pid_t child = fork();
	if (child == 0)
		become_command((const char *)target->command.at, input, plain);
	if (child < 0)
		return error_errno(err, "cannot run its command");
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	return !status || error_invalid(err, "its command failed with status %d",
					WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

bool notice_send(struct conf_list targets, const struct notice *notice, struct error *err)
{
	json_auto_t *plain =
		json_pack("{ss ss ss sI so ss* sO*}", "event", notice->event, "id", notice->id, "sandbox",
			  notice->sandbox, "time", (json_int_t)time(NULL), "title",
			  json_printable(slice_first(slice_of_string(notice->title), LONGEST_TITLE)), "hint",
			  notice->hint, "details", notice->details);
	bool ok = plain || error_memory(err);
	CONF_EACH (const struct notice_target, target, targets) {
		struct error cause;
		if (plain && wants(target, notice->event) &&
		    !(target->type == NOTICE_COMMAND ? run_command : post)(target, plain, &cause))
			ok = conf_error(err, target->node, "this notice was not sent: %s", cause.cause);
	}
	return ok;
}
