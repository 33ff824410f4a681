#include "sandbox-setup/examiner.h"

#include "common/arena.h"
#include "common/table.h"
#include "sandbox-setup/hasher.h"
#include "sandbox-setup/inside.h"
#include "sandbox-setup/invocation.h"
#include "sandbox-setup/linkage.h"

#include <fcntl.h>
#include <stdio.h>

#define MAX_PIN_BYTES (16 * MIB)

/* A path that rules name, or the part of a glob before its first wildcard. */
struct named {
	struct named *next;
	struct slice path;
	bool is_prefix;
};

/* What was first seen at a path. */
struct pin {
	struct slice path;
	uint8_t sha256[SHA256_SIZE];
};

struct examiner {
	int proc, root;
	struct hasher *hasher;
	struct named *named;
	struct table pins;
	struct arena arena;
};

struct examiner *examiner_new(int proc, int root, const char *hash_cache)
{
	AUTO(hasher_freep) struct hasher *hasher = hasher_new(hash_cache);
	struct examiner *examiner = hasher ? malloc(sizeof *examiner) : NULL;
	if (examiner)
		*examiner = (struct examiner){ .proc = proc,
					       .root = root,
					       .hasher = MOVE(hasher),
					       .arena = arena_with_limit(MAX_PIN_BYTES) };
	return examiner;
}

void examiner_free(struct examiner *examiner)
{
	if (!examiner)
		return;
	hasher_free(examiner->hasher);
	table_free(&examiner->pins);
	arena_free(&examiner->arena);
	free(examiner);
}

void examiner_cancel(struct examiner *examiner)
{
	hasher_cancel(examiner->hasher);
}

/* The path's pin, which is `sha256` if it had none. NULL when there is no room. */
static const struct pin *pin_path(struct examiner *examiner, const char *path, const uint8_t *sha256)
{
	struct pin *pin = table_get(&examiner->pins, slice_of_string(path));
	if (pin)
		return pin;
	pin = arena_alloc(&examiner->arena, sizeof *pin);
	if (!pin || !arena_copy(&examiner->arena, slice_of_string(path), &pin->path))
		return NULL;
	memcpy(pin->sha256, sha256, SHA256_SIZE);
	return table_put(&examiner->pins, pin->path, pin) ? pin : NULL;
}

/* The workload may have put a FIFO there. */
static int open_executable(const struct examiner *examiner, const char *path)
{
	return inside_open(examiner->root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

static bool add_named(struct examiner *examiner, struct slice path, bool is_prefix)
{
	struct named *named = arena_alloc(&examiner->arena, sizeof *named);
	if (!named || !arena_copy(&examiner->arena, path, &named->path))
		return false;
	named->is_prefix = is_prefix;
	named->next = examiner->named;
	examiner->named = named;
	return true;
}

bool examiner_expect(struct examiner *examiner, const char *binary)
{
	if (strchr(binary, '*'))
		return add_named(examiner, slice_of(binary, strcspn(binary, "*?[{\\")), true);
	char resolved[PATH_MAX];
	enum inside_path kind = inside_resolve(examiner->root, slice_of_string(binary), resolved);
	if (!add_named(examiner, slice_of_string(*resolved ? resolved : binary), false))
		return false;
	if (kind == INSIDE_FIXED || !*resolved || table_get(&examiner->pins, slice_of_string(resolved)))
		return true;
	AUTO(fd_closep) int fd = open_executable(examiner, resolved);
	uint8_t sha256[SHA256_SIZE];
	/* What cannot be read now must not be replaced by something that can. */
	if (!hasher_digest(examiner->hasher, fd, inside_is_writable(fd), sha256))
		memset(sha256, 0, sizeof sha256);
	return pin_path(examiner, resolved, sha256);
}

bool examiner_must_watch(const struct examiner *examiner, const struct image *image)
{
	struct slice path = slice_of_string(image->path);
	for (const struct named *named = examiner->named; named; named = named->next) {
		if (named->is_prefix ? slice_starts_with(path, named->path)
				     : slice_equal(path, named->path)) {
			AUTO(fd_closep) int fd = inside_open(examiner->root, image->path, O_PATH);
			return inside_is_writable(fd);
		}
	}
	return false;
}

static void distrust(struct image_verdict *verdict, enum image_trust trust, const char *reason)
{
	verdict->trust = trust;
	snprintf(verdict->reason, sizeof verdict->reason, "%s", reason);
}

static const char *find_taint(const struct image *image, int fd)
{
	if (image->taint)
		return image->taint;
	enum linkage linkage = linkage_of(fd);
	if (linkage == LINKAGE_LOADER)
		return "it is the dynamic loader, which runs any program";
	if (!image->start_was_seen && linkage == LINKAGE_DYNAMIC)
		return "its start was not seen, so it may have loaded other code";
	return NULL;
}

static void judge_hashed(struct examiner *examiner, const struct image *image, int fd,
			 struct image_verdict *verdict)
{
	const struct pin *pin = pin_path(examiner, image->path, verdict->sha256);
	const char *taint = find_taint(image, fd);
	struct slice variable = invocation_find_injection(examiner->root, buffer_slice(&image->variables));
	if (!pin)
		distrust(verdict, IMAGE_CHANGED, "the sandbox has run too many executables to remember them");
	else if (memcmp(pin->sha256, verdict->sha256, SHA256_SIZE) != 0)
		distrust(verdict, IMAGE_CHANGED, "its executable has changed since the sandbox first saw it");
	else if (taint)
		distrust(verdict, IMAGE_TAINTED, taint);
	else if (variable.len)
		snprintf(verdict->reason, sizeof verdict->reason,
			 "it was started with %.*s, which can load other code", SLICE_ARGS(variable));
	else
		verdict->trust = IMAGE_TRUSTED;
}

/* The text of /proc/PID/exe is a claim; the inode at that path is the proof. */
static bool is_file_of(const struct image *image, int fd, bool is_running)
{
	struct stat file;
	return fstat(fd, &file) == 0 && file.st_dev == image->executable.st_dev &&
	       file.st_ino == image->executable.st_ino &&
	       (is_running || hasher_same_version(&file, &image->executable));
}

static bool still_runs(const struct examiner *examiner, pid_t caller, const struct image *image)
{
	struct process process;
	return process_read(examiner->proc, caller, &process) &&
	       process_same_layout(&process.key, &image->key);
}

enum image_stage examiner_judge(struct examiner *examiner, const struct image *image, pid_t caller,
				struct image_verdict *verdict)
{
	*verdict = (struct image_verdict){ .trust = IMAGE_TAINTED };
	AUTO(fd_closep) int fd = open_executable(examiner, image->path);
	bool writable = inside_is_writable(fd);
	if (!is_file_of(image, fd, caller)) {
		distrust(verdict, IMAGE_TAINTED, "its executable is not the file at that path");
		return caller ? IMAGE_JUDGED : IMAGE_PASSED_OVER;
	}
	if (writable && !caller) {
		distrust(verdict, IMAGE_TAINTED,
			 "its executable is writable, and was not hashed while it ran");
		return IMAGE_PASSED_OVER;
	}
	verdict->hashed = hasher_digest(examiner->hasher, fd, writable, verdict->sha256);
	/* The kernel refuses writes to an executable only for as long as it runs. */
	if (writable && !still_runs(examiner, caller, image))
		return IMAGE_NEW;
	if (verdict->hashed)
		judge_hashed(examiner, image, fd, verdict);
	else
		distrust(verdict, IMAGE_TAINTED, "its executable could not be hashed");
	return IMAGE_JUDGED;
}
