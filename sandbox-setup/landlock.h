/* Landlock rulesets, for whichever version of the interface the kernel has. */
#pragma once

#include "common/error.h"

/* The first versions that can do each thing. */
enum {
	LANDLOCK_ABI_REFER = 2,
	LANDLOCK_ABI_TRUNCATE = 3,
	LANDLOCK_ABI_DEVICE_IOCTL = 5,
	LANDLOCK_ABI_SCOPES = 6,
	LANDLOCK_ABI_UNIX_SOCKETS = 9,
};

enum landlock_grant {
	LANDLOCK_READ = 1 << 0,
	LANDLOCK_EXECUTE = 1 << 1,
	LANDLOCK_WRITE = 1 << 2,   /* files that exist */
	LANDLOCK_CHANGE = 1 << 3,  /* create, rename and remove */
	LANDLOCK_CONNECT = 1 << 4, /* to a Unix socket that was made outside */
};

struct landlock {
	int ruleset;
	uint64_t handled;
};

/* 0 without Landlock. */
int landlock_abi(void);

/* Starts a ruleset that denies all it can: files, Unix sockets and signals to the outside. */
MUST_CHECK bool landlock_open(struct landlock *landlock, int abi, struct error *err);

/* `grants` apply to the file, or to all that is below the directory. A missing path is skipped. */
MUST_CHECK bool landlock_allow(const struct landlock *landlock, const char *path, unsigned grants,
			       struct error *err);

/* For the calling thread and what it starts. Needs no_new_privs. */
MUST_CHECK bool landlock_enforce(const struct landlock *landlock, struct error *err);

void landlock_close(struct landlock *landlock);
