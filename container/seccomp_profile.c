/* libseccomp gives no order to rules that overlap, and lets one without conditions override the rest. So
 * for each call that Postern guards, the profile's permits are cut down to what Postern would let pass, and
 * never overlap a refusal of Postern's. */
#include "container/seccomp_profile.h"

#include "sandbox-setup/supervisor.h"
#include "sandbox-setup/syscall_filter.h"

#include <errno.h>
#include <linux/netlink.h>
#include <seccomp.h>
#include <sys/socket.h>

#define NOTIFY "SCMP_ACT_NOTIFY"
#define ERRNO "SCMP_ACT_ERRNO"

enum {
	ARGUMENTS = 6,
	MOST_REGIONS = 128,
	/* A runtime answers ENOSYS to calls that are newer than any in the profile. Naming one of these would
	 * take that from the others. */
	FIRST_RECENT_CALL = 424,
};

static const char *const operators[] = {
	[SCMP_CMP_NE] = "SCMP_CMP_NE",
	[SCMP_CMP_LT] = "SCMP_CMP_LT",
	[SCMP_CMP_LE] = "SCMP_CMP_LE",
	[SCMP_CMP_EQ] = "SCMP_CMP_EQ",
	[SCMP_CMP_GE] = "SCMP_CMP_GE",
	[SCMP_CMP_GT] = "SCMP_CMP_GT",
	[SCMP_CMP_MASKED_EQ] = "SCMP_CMP_MASKED_EQ",
};

/* With no `op`, any value. */
struct condition {
	enum scmp_compare op;
	uint64_t value, mask;
};

/* A set of a call's arguments. Postern's refusals have an `error`; with none, the supervisor is told. */
struct region {
	struct condition of[ARGUMENTS];
	int error;
};

struct regions {
	struct region items[MOST_REGIONS];
	size_t count;
};

/* What Postern wants of one call. Nothing is both caught and passed. */
struct guard {
	int number;
	const char *name;
	struct regions caught, passed;
	bool supervisor_continues;
};

struct profile {
	struct spec *spec;
	json_t *rules, *added;
	const char *default_action;
};

static void add_region(struct regions *regions, struct region region)
{
	if (regions->count == MOST_REGIONS)
		abort(); /* Postern's own tables decide the count */
	regions->items[regions->count++] = region;
}

static struct region region_where(unsigned argument, struct condition condition, int error)
{
	struct region region = { .error = error };
	region.of[argument] = condition;
	return region;
}

static struct condition equals(uint64_t value)
{
	return (struct condition){ SCMP_CMP_EQ, value, 0 };
}

static struct condition masked(uint64_t mask, uint64_t value)
{
	return (struct condition){ SCMP_CMP_MASKED_EQ, value, mask };
}

static bool holds(struct condition condition, uint64_t value)
{
	switch (condition.op) {
	case SCMP_CMP_NE:
		return value != condition.value;
	case SCMP_CMP_LT:
		return value < condition.value;
	case SCMP_CMP_LE:
		return value <= condition.value;
	case SCMP_CMP_EQ:
		return value == condition.value;
	case SCMP_CMP_GE:
		return value >= condition.value;
	case SCMP_CMP_GT:
		return value > condition.value;
	default:
		return ((value ^ condition.value) & condition.mask) == 0;
	}
}

enum overlap { OVERLAP_NONE, OVERLAP_FOUND, OVERLAP_UNKNOWN };

static enum overlap meet_conditions(struct condition a, struct condition b, struct condition *both)
{
	if (!a.op || !b.op) {
		*both = a.op ? a : b;
		return OVERLAP_FOUND;
	}
	if (a.op == SCMP_CMP_EQ || b.op == SCMP_CMP_EQ) {
		*both = a.op == SCMP_CMP_EQ ? a : b;
		return holds(a, both->value) && holds(b, both->value) ? OVERLAP_FOUND : OVERLAP_NONE;
	}
	if (a.op != SCMP_CMP_MASKED_EQ || b.op != SCMP_CMP_MASKED_EQ)
		return OVERLAP_UNKNOWN;
	*both = masked(a.mask | b.mask, (a.value & a.mask) | (b.value & b.mask));
	return (a.value ^ b.value) & a.mask & b.mask ? OVERLAP_NONE : OVERLAP_FOUND;
}

static enum overlap meet(const struct region *a, const struct region *b, struct region *both)
{
	enum overlap overlap = OVERLAP_FOUND;
	for (size_t i = 0; i < ARGUMENTS && overlap != OVERLAP_NONE; i++) {
		enum overlap here = meet_conditions(a->of[i], b->of[i], &both->of[i]);
		overlap = here == OVERLAP_FOUND ? overlap : here;
	}
	return overlap;
}

/* Passes what is not caught, where all that is caught tests the same bits of one argument. For each bit of
 * each caught value, that is whatever agrees with it above that bit, differs there, and is not caught. */
static void pass_the_rest(struct guard *guard, unsigned argument)
{
	for (size_t i = 0; i < guard->caught.count; i++) {
		struct condition caught = guard->caught.items[i].of[argument];
		for (uint64_t bit = UINT64_C(1) << 63, above = 0; bit;
		     above |= bit & caught.mask, bit >>= 1) {
			struct condition beside = masked(above | bit, (caught.value ^ bit) & (above | bit));
			bool is_new = bit & caught.mask;
			for (size_t j = 0; j < guard->caught.count; j++)
				is_new = is_new && !holds(beside, guard->caught.items[j].of[argument].value);
			for (size_t j = 0; j < i; j++)
				is_new = is_new && !holds(masked(above, caught.value),
							  guard->caught.items[j].of[argument].value);
			if (is_new)
				add_region(&guard->passed, region_where(argument, beside, 0));
		}
	}
}

static bool permits(const char *action)
{
	return strcmp(action, "SCMP_ACT_ALLOW") == 0 || strcmp(action, "SCMP_ACT_LOG") == 0;
}

static bool is_conditional(const json_t *rule)
{
	return json_array_size(json_object_get(rule, "args"));
}

static json_t *add_rule(struct profile *profile, const char *name, const char *action,
			const struct region *region)
{
	json_t *rule = json_pack("{s[s] ss}", "names", name, "action", action);
	for (unsigned i = 0; i < ARGUMENTS; i++) {
		struct condition condition = region->of[i];
		bool is_masked = condition.op == SCMP_CMP_MASKED_EQ;
		if (condition.op)
			spec_append(profile->spec, spec_array(profile->spec, rule, "args"),
				    json_pack("{si ss so so}", "index", i, "op", operators[condition.op],
					      "value",
					      spec_new_number(is_masked ? condition.mask : condition.value),
					      "valueTwo", spec_new_number(is_masked ? condition.value : 0)));
	}
	if (region->error)
		spec_set(profile->spec, rule, "errnoRet", json_integer(region->error));
	spec_append(profile->spec, profile->added, rule);
	return rule;
}

static bool read_condition(const json_t *text, unsigned *argument, struct condition *condition)
{
	uint64_t index = spec_number(json_object_get(text, "index")),
		 first = spec_number(json_object_get(text, "value"));
	*argument = (unsigned)index;
	*condition = (struct condition){ .value = first };
	for (size_t op = SCMP_CMP_NE; op < COUNT_OF(operators); op++)
		if (json_says(text, "op", operators[op]))
			condition->op = op;
	if (condition->op == SCMP_CMP_MASKED_EQ)
		*condition = masked(first, spec_number(json_object_get(text, "valueTwo")));
	return condition->op && index < ARGUMENTS;
}

/* runc takes a rule that tests one argument twice for one rule for each test. */
static bool read_regions(const json_t *rule, struct regions *regions)
{
	struct region all = { 0 };
	bool repeats = false;
	regions->count = 0;
	JSON_EACH (text, json_object_get(rule, "args")) {
		unsigned argument;
		struct condition condition;
		if (!read_condition(text, &argument, &condition) || regions->count == MOST_REGIONS)
			return false;
		repeats |= all.of[argument].op != 0;
		all.of[argument] = condition;
		add_region(regions, region_where(argument, condition, 0));
	}
	if (!repeats) {
		regions->count = 0;
		add_region(regions, all);
	}
	return true;
}

static bool cut_permit(struct profile *profile, const struct guard *guard, const char *action,
		       const struct region *theirs)
{
	for (size_t i = 0; i < guard->passed.count; i++) {
		struct region both = { 0 };
		enum overlap overlap = meet(theirs, &guard->passed.items[i], &both);
		if (overlap == OVERLAP_UNKNOWN)
			return false;
		if (overlap == OVERLAP_FOUND)
			add_rule(profile, guard->name, action, &both);
	}
	return true;
}

/* Where Postern refuses all of it, a second error could only clash with Postern's. */
static void keep_refusal(struct profile *profile, const struct guard *guard, json_t *rule,
			 const struct region *theirs)
{
	bool matters = !json_says(rule, "action", ERRNO) && guard->passed.count;
	for (size_t i = 0; i < guard->passed.count; i++)
		matters |= meet(theirs, &guard->passed.items[i], &(struct region){ 0 }) != OVERLAP_NONE;
	json_t *kept = matters ? add_rule(profile, guard->name, json_text_at(rule, "action"), theirs) : NULL;
	if (kept && !profile->spec->failed && json_object_get(rule, "errnoRet"))
		spec_set(profile->spec, kept, "errnoRet", json_incref(json_object_get(rule, "errnoRet")));
}

static void remove_from_rule(json_t *rule, const struct guard *guard)
{
	json_t *names = json_object_get(rule, "names");
	for (size_t i = json_array_size(names); i--;)
		if (slice_equal(slice_of_string(json_string_value(json_array_get(names, i))),
				slice_of_string(guard->name)))
			json_array_remove(names, i);
}

static bool rewrite_rule(struct profile *profile, const struct guard *guard, json_t *rule)
{
	struct regions theirs;
	const char *action = json_text_at(rule, "action");
	if ((guard->supervisor_continues && is_conditional(rule)) || !read_regions(rule, &theirs))
		return false;
	for (size_t i = 0; i < theirs.count; i++) {
		if (!permits(action))
			keep_refusal(profile, guard, rule, &theirs.items[i]);
		else if (!cut_permit(profile, guard, action, &theirs.items[i]))
			return false;
	}
	remove_from_rule(rule, guard);
	return true;
}

/* Whether the profile refuses all of the call, and had best be left to. The sentinel is to hear of what would
 * only have failed. */
static bool is_left_alone(const struct profile *profile, const struct guard *guard)
{
	const char *refusal = NULL;
	bool is_named = false, has_permit = permits(profile->default_action);
	JSON_EACH (rule, profile->rules) {
		if (!spec_lists(json_object_get(rule, "names"), guard->name))
			continue;
		const char *action = json_text_at(rule, "action");
		is_named = true;
		has_permit |= permits(action);
		if (!permits(action) && !is_conditional(rule))
			refusal = action;
	}
	if (!refusal && has_permit)
		return false;
	return strcmp(refusal ? refusal : profile->default_action, ERRNO) != 0 ||
	       guard->supervisor_continues || guard->passed.count || guard->caught.items[0].error ||
	       (!is_named && guard->number >= FIRST_RECENT_CALL);
}

static bool apply(struct profile *profile, struct guard *guard, struct error *err)
{
	AUTO(freep) char *known_as = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, guard->number);
	guard->name = known_as ? known_as : guard->name;
	if (!guard->name)
		return error_memory(err);
	bool is_merged = true;
	if (is_left_alone(profile, guard)) {
		/* A permit would win if it came first, or if the refusal only repeated the default. */
		JSON_EACH (rule, profile->rules)
			if (permits(json_text_at(rule, "action")))
				remove_from_rule(rule, guard);
	} else {
		JSON_EACH (rule, profile->rules)
			if (spec_lists(json_object_get(rule, "names"), guard->name))
				is_merged = is_merged && rewrite_rule(profile, guard, rule);
		for (size_t i = 0; i < guard->caught.count; i++)
			add_rule(profile, guard->name, guard->caught.items[i].error ? ERRNO : NOTIFY,
				 &guard->caught.items[i]);
	}
	if (!is_merged)
		error_invalid(err, "the seccomp profile's conditions on `%s` cannot be merged with Postern's",
			      guard->name);
	guard->name = NULL;
	return is_merged;
}

static bool guard_supervised(struct profile *profile, const struct supervisor_call *call, struct error *err)
{
	struct guard guard = { .number = call->number, .supervisor_continues = true };
	add_region(&guard.caught,
		   call->only_with_zero ? region_where(0, equals(0), 0) : (struct region){ 0 });
	if (call->only_with_zero)
		add_region(&guard.passed, region_where(0, (struct condition){ SCMP_CMP_NE, 0, 0 }, 0));
	return apply(profile, &guard, err);
}

/* Does all the rows of one call at the first of them. */
static bool guard_watched(struct profile *profile, const struct watched_call *first, struct error *err)
{
	struct guard guard = { .number = first->number, .name = first->name };
	unsigned argument = 0;
	bool is_whole = false;
	for (const struct watched_call *call = watched_calls; call->name; call++) {
		if (call->number != first->number)
			continue;
		if (call < first)
			return true;
		argument = call->arguments[1].mask ? 1 : 0;
		struct watched_argument test = call->arguments[argument];
		is_whole |= !test.mask;
		add_region(&guard.caught, region_where(argument, masked(test.mask, test.value), 0));
	}
	if (is_whole)
		guard.caught = (struct regions){ .count = 1 };
	else
		pass_the_rest(&guard, argument);
	return apply(profile, &guard, err);
}

/* Other families may cross network namespaces, as vsock does. */
static bool guard_sockets(struct profile *profile, struct error *err)
{
	struct guard guard = { .number = SCMP_SYS(socket) }, pair = { .number = SCMP_SYS(socketpair) };
	for (unsigned family = 0; family < AF_NETLINK; family++) {
		bool passes = family == AF_UNIX || family == AF_INET || family == AF_INET6;
		add_region(passes ? &guard.passed : &guard.caught,
			   region_where(0, equals(family), passes ? 0 : EAFNOSUPPORT));
	}
	add_region(&guard.caught,
		   region_where(0, (struct condition){ SCMP_CMP_GT, AF_NETLINK, 0 }, EAFNOSUPPORT));
	add_region(&guard.passed,
		   (struct region){ .of = { equals(AF_NETLINK), [2] = equals(NETLINK_ROUTE) } });
	add_region(&guard.caught,
		   (struct region){ { equals(AF_NETLINK), [2] = { SCMP_CMP_NE, NETLINK_ROUTE, 0 } },
				    EPROTONOSUPPORT });
	add_region(&pair.passed, region_where(0, equals(AF_UNIX), 0));
	add_region(&pair.caught,
		   region_where(0, (struct condition){ SCMP_CMP_NE, AF_UNIX, 0 }, EAFNOSUPPORT));
	return apply(profile, &guard, err) && apply(profile, &pair, err);
}

static bool guard_refused(struct profile *profile, int number, int error, struct error *err)
{
	struct guard guard = { .number = number };
	add_region(&guard.caught, (struct region){ .error = error });
	return apply(profile, &guard, err);
}

static bool guard_listeners(struct profile *profile, struct error *err)
{
	struct guard guard = { .number = SCMP_SYS(seccomp) };
	add_region(&guard.caught,
		   region_where(1, masked(SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_NEW_LISTENER),
				EPERM));
	pass_the_rest(&guard, 1);
	return apply(profile, &guard, err);
}

static bool guard_all(struct profile *profile, struct error *err)
{
	bool ok = guard_sockets(profile, err) && guard_listeners(profile, err) &&
		  guard_refused(profile, SCMP_SYS(clone3), ENOSYS, err) &&
		  guard_refused(profile, SCMP_SYS(io_uring_setup), EPERM, err);
	for (size_t i = 0; ok && i < COUNT_OF(supervisor_calls); i++)
		ok = guard_supervised(profile, &supervisor_calls[i], err);
	/* The sockets that are watched need a capability that a container lacks, or go nowhere. */
	for (const struct watched_call *call = watched_calls; ok && call->name; call++)
		ok = call->number == SCMP_SYS(socket) || guard_watched(profile, call, err);
	return ok;
}

bool seccomp_profile_merge(struct spec *spec, const char *listener_path, struct error *err)
{
	json_t *seccomp = spec_object(spec, spec_object(spec, spec->json, "linux"), "seccomp");
	if (!json_object_size(seccomp))
		spec_set(spec, seccomp, "defaultAction", json_string("SCMP_ACT_ALLOW"));
	json_auto_t *added = json_array();
	struct profile profile = { spec, spec_array(spec, seccomp, "syscalls"), added,
				   json_text_at(seccomp, "defaultAction") };
	bool notifies = *json_text_at(seccomp, "listenerPath") || json_says(seccomp, "defaultAction", NOTIFY);
	JSON_EACH (rule, profile.rules)
		notifies |= json_says(rule, "action", NOTIFY);
	if (notifies)
		return error_invalid(
			err, "the seccomp profile has a listener of its own, and the kernel allows only one");
	if (!guard_all(&profile, err))
		return false;
	JSON_EACH (rule, profile.rules)
		if (json_array_size(json_object_get(rule, "names")))
			spec_append(spec, added, json_incref(rule));
	spec_set(spec, seccomp, "syscalls", MOVE(added));
	spec_set(spec, seccomp, "listenerPath", json_string(listener_path));
	/* Another ABI has other numbers, and socketcall, whose arguments no filter can read. */
	json_object_del(seccomp, "architectures");
	return true;
}
