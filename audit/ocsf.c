#include "config.h"

#include "audit/ocsf.h"

#include "common/ip.h"
#include "common/text.h"

enum { DETECTION_FINDING = 2004, NETWORK_ACTIVITY = 4001, HTTP_ACTIVITY = 4002, OTHER = 99 };

/* A value of an enumeration. */
struct choice {
	unsigned id;
	const char *caption;
};

static const struct ruling {
	const char *decision;
	struct choice action, disposition, severity;
} rulings[] = {
	{ "allow", { 1, "Allowed" }, { 1, "Allowed" }, { 1, "Informational" } },
	{ "deny", { 2, "Denied" }, { 2, "Blocked" }, { 3, "Medium" } },
	{ "audit", { 3, "Observed" }, { 17, "Logged" }, { 2, "Low" } },
	{ "hold", { OTHER, "Held" }, { 14, "Delayed" }, { 2, "Low" } },
	{ NULL, { 0, "Unknown" }, { 0, "Unknown" }, { 0, "Unknown" } },
};

static const struct method {
	const char *name;
	struct choice activity;
} methods[] = {
	{ "CONNECT", { 1, "Connect" } }, { "DELETE", { 2, "Delete" } },   { "GET", { 3, "Get" } },
	{ "HEAD", { 4, "Head" } },       { "OPTIONS", { 5, "Options" } }, { "POST", { 6, "Post" } },
	{ "PUT", { 7, "Put" } },         { "TRACE", { 8, "Trace" } },     { "PATCH", { 9, "Patch" } },
	{ NULL, { OTHER, "Other" } },
};

struct event {
	struct buffer *out;
	struct audit_entry *entry;
	bool is_mapped[AUDIT_KEYS];
};

static void add_name(struct event *event, const char *name)
{
	if (!slice_ends_with(buffer_slice(event->out), SLICE("{")))
		buffer_add_byte(event->out, ',');
	text_add_json(event->out, slice_of_string(name));
	buffer_add_byte(event->out, ':');
}

static void add_json(struct event *event, const char *name, const char *json)
{
	add_name(event, name);
	buffer_add_string(event->out, json);
}

static void add_text(struct event *event, const char *name, struct slice text)
{
	add_name(event, name);
	text_add_json(event->out, text);
}

static void add_number(struct event *event, const char *name, uint64_t number)
{
	add_name(event, name);
	buffer_add_uint(event->out, number);
}

static void add_choice(struct event *event, const char *id_name, const char *name, struct choice choice)
{
	add_number(event, id_name, choice.id);
	add_text(event, name, slice_of_string(choice.caption));
}

static void begin(struct event *event, const char *name)
{
	add_json(event, name, "{");
}

static void end(struct event *event)
{
	buffer_add_byte(event->out, '}');
}

static bool has(const struct event *event, enum audit_key key)
{
	return audit_entry_has(event->entry, key);
}

static void map(struct event *event, const char *name, enum audit_key key)
{
	if (!has(event, key))
		return;
	add_name(event, name);
	buffer_add(event->out, event->entry->values[key].raw);
	event->is_mapped[key] = true;
}

static void add_class(struct event *event, struct choice class, const char *category, struct choice activity)
{
	add_choice(event, "class_uid", "class_name", class);
	add_choice(event, "category_uid", "category_name", (struct choice){ class.id / 1000, category });
	add_choice(event, "activity_id", "activity_name", activity);
	add_number(event, "type_uid", class.id * 100 + activity.id);
}

/* All events of one decision share correlation_uid; the suffix keeps uid apart. */
static void add_metadata(struct event *event, const char *suffix)
{
	struct audit_entry *entry = event->entry;
	add_number(event, "time", audit_entry_time_us(entry) / 1000);
	begin(event, "metadata");
	add_json(event, "version", "\"1.8.0\"");
	add_json(event, "product",
		 "{\"name\":\"Postern\",\"vendor_name\":\"Postern\",\"version\":\"" PACKAGE_VERSION "\"}");
	add_json(event, "profiles", "[\"security_control\",\"host\"]");
	struct slice id = audit_entry_text(entry, AUDIT_ID);
	const char *phase = audit_entry_is(entry, AUDIT_PHASE, "end") ? "-end" : "";
	if (id.len)
		add_text(event, "uid",
			 slice_of_string(
				 arena_printf(&entry->arena, "%.*s%s%s", SLICE_ARGS(id), phase, suffix)));
	map(event, "correlation_uid", AUDIT_ID);
	end(event);
}

static void add_actor(struct event *event)
{
	if (!has(event, AUDIT_PID))
		return;
	begin(event, "actor");
	begin(event, "process");
	map(event, "pid", AUDIT_PID);
	if (has(event, AUDIT_BINARY)) {
		struct slice name = audit_entry_file_name(event->entry, AUDIT_BINARY);
		add_text(event, "name", name);
		begin(event, "file");
		add_text(event, "name", name);
		add_number(event, "type_id", 1);
		map(event, "path", AUDIT_BINARY);
		if (has(event, AUDIT_SHA256)) {
			add_json(event, "hashes", "[{\"algorithm_id\":3");
			map(event, "value", AUDIT_SHA256);
			buffer_add(event->out, SLICE("}]"));
		}
		end(event);
	}
	end(event);
	end(event);
}

/* Who asked, and what was decided. */
static const struct ruling *add_ruling(struct event *event)
{
	const struct ruling *ruling = rulings;
	while (ruling->decision && !audit_entry_is(event->entry, AUDIT_DECISION, ruling->decision))
		ruling++;
	event->is_mapped[AUDIT_DECISION] = ruling->decision;
	add_choice(event, "action_id", "action", ruling->action);
	add_choice(event, "disposition_id", "disposition", ruling->disposition);
	map(event, "status_code", AUDIT_CODE);
	map(event, "status_detail", has(event, AUDIT_REASON) ? AUDIT_REASON : AUDIT_ERROR);
	if (has(event, AUDIT_POLICY)) {
		begin(event, "firewall_rule");
		map(event, "name", AUDIT_POLICY);
		end(event);
	}
	if (has(event, AUDIT_SANDBOX)) {
		begin(event, "device");
		add_choice(event, "type_id", "type", (struct choice){ 6, "Virtual" });
		map(event, "name", AUDIT_SANDBOX);
		map(event, "uid", AUDIT_SANDBOX);
		end(event);
	}
	add_actor(event);
	return ruling;
}

static void add_destination(struct event *event)
{
	struct ip ip;
	bool is_literal = ip_parse(audit_entry_text(event->entry, AUDIT_HOST), &ip);
	begin(event, "dst_endpoint");
	if (!has(event, AUDIT_HOST))
		add_text(event, "name", SLICE("unknown"));
	map(event, is_literal ? "ip" : "domain", AUDIT_HOST);
	if (!is_literal)
		map(event, "ip", AUDIT_ADDRESS);
	map(event, "port", AUDIT_PORT);
	end(event);
}

static void add_http(struct event *event)
{
	const struct method *method = methods;
	while (method->name && !audit_entry_is(event->entry, AUDIT_METHOD, method->name))
		method++;
	add_class(event, (struct choice){ HTTP_ACTIVITY, "HTTP Activity" }, "Network Activity",
		  method->activity);
	begin(event, "http_request");
	if (method->name)
		map(event, "http_method", AUDIT_METHOD);
	if (has(event, AUDIT_PATH)) {
		begin(event, "url");
		map(event, "hostname", AUDIT_HOST);
		map(event, "port", AUDIT_PORT);
		map(event, "path", AUDIT_PATH);
		end(event);
	}
	end(event);
	if (has(event, AUDIT_STATUS)) {
		begin(event, "http_response");
		map(event, "code", AUDIT_STATUS);
		end(event);
	}
}

static struct choice network_activity(const struct audit_entry *entry)
{
	if (audit_entry_is(entry, AUDIT_DECISION, "deny"))
		return (struct choice){ 5, "Refuse" };
	if (audit_entry_has(entry, AUDIT_ERROR))
		return (struct choice){ 4, "Fail" };
	return audit_entry_is(entry, AUDIT_PHASE, "end") ? (struct choice){ 2, "Close" }
							 : (struct choice){ 1, "Open" };
}

/* Ends the event with whatever has found no place in it. */
static void add_unmapped(struct event *event)
{
	struct audit_entry *entry = event->entry;
	event->is_mapped[AUDIT_TIME] = event->is_mapped[AUDIT_VERSION] = event->is_mapped[AUDIT_CHAIN] = true;
	begin(event, "unmapped");
	for (struct json_view name, value = { 0 }; json_view_next_member(entry->root, &name, &value);) {
		struct slice text = audit_entry_decode(entry, name);
		enum audit_key key = audit_key_named(text);
		const char *string = key == AUDIT_KEYS || !event->is_mapped[key]
					     ? arena_string(&entry->arena, text)
					     : NULL;
		if (string) {
			add_name(event, string);
			buffer_add(event->out, value.raw);
		}
	}
	buffer_add(event->out, SLICE("}}\n"));
}

static void write_activity(struct event *event)
{
	struct audit_entry *entry = event->entry;
	buffer_add_byte(event->out, '{');
	if (has(event, AUDIT_METHOD))
		add_http(event);
	else
		add_class(event, (struct choice){ NETWORK_ACTIVITY, "Network Activity" }, "Network Activity",
			  network_activity(entry));
	add_metadata(event, "");
	add_choice(event, "severity_id", "severity", add_ruling(event)->severity);
	bool has_failed = has(event, AUDIT_ERROR) || audit_entry_is(entry, AUDIT_DECISION, "deny");
	add_choice(event, "status_id", "status",
		   has_failed ? (struct choice){ 2, "Failure" } : (struct choice){ 1, "Success" });
	add_destination(event);
	add_json(event, "connection_info", "{\"direction_id\":2,\"direction\":\"Outbound\"}");
	if (has(event, AUDIT_BYTES_SENT) || has(event, AUDIT_BYTES_RECEIVED)) {
		begin(event, "traffic");
		map(event, "bytes_out", AUDIT_BYTES_SENT);
		map(event, "bytes_in", AUDIT_BYTES_RECEIVED);
		end(event);
	}
	add_number(event, "duration", audit_entry_duration_us(entry) / 1000);
	event->is_mapped[AUDIT_DURATION_MS] = true;
	add_unmapped(event);
}

static void write_finding(struct event *event)
{
	buffer_add_byte(event->out, '{');
	add_class(event, (struct choice){ DETECTION_FINDING, "Detection Finding" }, "Findings",
		  (struct choice){ 1, "Create" });
	add_metadata(event, "-finding");
	add_ruling(event);
	add_choice(event, "severity_id", "severity", (struct choice){ 4, "High" });
	add_choice(event, "status_id", "status", (struct choice){ 1, "New" });
	add_json(event, "is_alert", "true");
	begin(event, "finding_info");
	add_text(event, "uid", audit_entry_text(event->entry, AUDIT_ID));
	map(event, "title", AUDIT_CODE);
	map(event, "desc", AUDIT_REASON);
	end(event);
	if (has(event, AUDIT_HOST)) {
		add_json(event, "evidences", "[{");
		add_destination(event);
		buffer_add(event->out, SLICE("}]"));
	}
	add_unmapped(event);
}

void ocsf_write(struct buffer *out, struct audit_entry *entry)
{
	if (!audit_entry_is(entry, AUDIT_LAYER, "sentinel"))
		write_activity(&(struct event){ .out = out, .entry = entry });
	if (slice_equal(entry->values[AUDIT_FINDING].raw, SLICE("true")))
		write_finding(&(struct event){ .out = out, .entry = entry });
}
