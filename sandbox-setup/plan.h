/* Everything that is decided about a sandbox before it exists. */
#pragma once

#include "policy/bundle.h"
#include "sandbox-setup/account.h"
#include "sandbox-setup/view.h"

/* Made inside, unless something is there already. A path may begin with ~/. */
struct sandbox_file {
	const struct sandbox_file *next;
	const char *path;
	struct slice content;
};

/* What the user asked for. */
struct sandbox_request {
	const char *name;
	bool keep_home;
	const char *const *command;
	char **launcher_arguments; /* init wipes its copy of them; may be NULL */
	const struct policy_sandbox *policy;
	const struct sandbox_file *files;
	struct policy_strings read, write;  /* host paths */
	struct policy_strings variables;    /* NAME or NAME=VALUE */
	struct policy_strings inputs;       /* files that steer Postern: the workload cannot change them */
	struct policy_strings hidden;       /* nor even read these */
	const char *log;                    /* nor this; may be NULL */
	struct policy_strings secret_files; /* credentials are read from these */
};

struct plan_variable {
	struct plan_variable *next; /* set after this one */
	const char *name, *value;
};

struct plan {
	struct arena arena;
	struct view view;
	struct account account;
	struct plan_variable *variables;
	const char **command;
	char **launcher_arguments;
	const char *workdir;
	const char *home;        /* inside */
	const char *caller_home; /* on the host; may be NULL */
	const char *state;       /* Postern's; NULL if it cannot be made */
	int landlock_abi;        /* 0: the mounts confine alone */
	bool java;               /* a Java trust store is wanted */
	struct timespec made;    /* files that changed later may be the workload's doing */
};

/* Of the request, the plan borrows only `launcher_arguments`. Free it even after a failure. */
MUST_CHECK bool plan_make(struct plan *plan, const struct sandbox_request *request, struct error *err);
void plan_free(struct plan *plan);

/* Sets a variable of the workload's. Running out of memory fails the view. */
void plan_set(struct plan *plan, const char *name, const char *value);
