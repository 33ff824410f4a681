/* Who made a connection, as the supervisor saw it. */
#pragma once

#include "common/slice.h"

enum { SHA256_SIZE = 32, PROGRAM_MAX_IMAGES = 32 };

/* Only a trusted image has the rights of rules that name it. The others keep what every program has
 * (`--allow`, or a glob for every path) and what their trusted ancestors hand down. */
enum image_trust {
	IMAGE_TAINTED, /* it may be running code that is not its executable's */
	IMAGE_CHANGED, /* its executable differs from the one first seen at that path */
	IMAGE_TRUSTED,
};

struct program_image {
	struct slice path;            /* resolved, as seen inside the sandbox */
	struct slice distrust_reason; /* for people; empty when trusted */
	enum image_trust trust;
	bool hashed;
	uint8_t sha256[SHA256_SIZE];
};

enum program_identity {
	PROGRAM_UNKNOWN,   /* nobody was seen to make this connection: it is denied */
	PROGRAM_ANONYMOUS, /* this machine cannot tell programs apart: only rules for every program apply */
	PROGRAM_KNOWN,
};

struct program {
	enum program_identity identity;
	uint32_t pid;
	struct slice script; /* what an interpreter was started on, if known; logged, never judged */
	/* The caller first, then its ancestors, nearest first. At least one when PROGRAM_KNOWN. */
	const struct program_image *images;
	size_t image_count;
};
