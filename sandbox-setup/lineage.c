/* A process that has called exec has a record, which says what it runs. Any other process is a fork, and is
 * known by the key that it shares with its image. Exits are not reported, so both tables are swept. */
#include "sandbox-setup/lineage.h"

#include "common/clock.h"
#include "common/list.h"
#include "common/table.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>

enum { MIN_SWEEP_INTERVAL = 1024, MAX_FORK_DEPTH = 8 };

struct record {
	struct list link;
	pid_t pid;
	uint64_t start_time; /* tells it from a later process with its pid */
	struct process_key key;
	struct image *image; /* may be NULL */
	bool started_image;  /* as opposed to being a fork of it */
	bool called_exec;    /* since `key` was taken */
	uint64_t exec_us;    /* when it last did */
};

/* What forks with a key are running. */
struct family {
	struct list link;
	struct process_key key;
	struct image *image;
	uint64_t last_seen; /* in sweeps */
};

struct lineage {
	int proc, root;
	uint64_t own_filters; /* 0 until the launcher execs */
	struct table records, families;
	struct list all_records, all_families;
	uint64_t sweeps;
	size_t additions, sweep_interval;
};

#define BYTES_OF(object) slice_of(&(object), sizeof(object))

DEFINE_CLEANUP(DIR *, closedir)

static void remove_record(struct lineage *lineage, struct record *record)
{
	table_remove(&lineage->records, BYTES_OF(record->pid));
	list_remove(&record->link);
	image_release(record->image);
	free(record);
}

static void remove_family(struct lineage *lineage, struct family *family)
{
	table_remove(&lineage->families, BYTES_OF(family->key));
	list_remove(&family->link);
	image_release(family->image);
	free(family);
}

struct lineage *lineage_new(int proc, int root)
{
	struct lineage *lineage = malloc(sizeof *lineage);
	if (!lineage)
		return NULL;
	*lineage = (struct lineage){ .proc = proc, .root = root, .sweep_interval = MIN_SWEEP_INTERVAL };
	list_init(&lineage->all_records);
	list_init(&lineage->all_families);
	return lineage;
}

void lineage_free(struct lineage *lineage)
{
	if (!lineage)
		return;
	LIST_EACH (node, &lineage->all_records)
		remove_record(lineage, CONTAINER_OF(node, struct record, link));
	LIST_EACH (node, &lineage->all_families)
		remove_family(lineage, CONTAINER_OF(node, struct family, link));
	table_free(&lineage->records);
	table_free(&lineage->families);
	free(lineage);
}

/* Returns the number of processes in the sandbox. */
static size_t mark_living_families(struct lineage *lineage)
{
	int proc = openat(lineage->root, "proc", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO(closedirp) DIR *directory = fdopendir(proc);
	if (!directory) {
		fd_closep(&proc);
		return 0;
	}
	size_t count = 0;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		uint64_t pid;
		struct process process;
		if (!slice_to_uint(slice_of_string(entry->d_name), INT32_MAX, &pid) ||
		    !process_read(proc, (pid_t)pid, &process))
			continue;
		struct family *family = table_get(&lineage->families, BYTES_OF(process.key));
		if (family)
			family->last_seen = lineage->sweeps;
		count++;
	}
	return count;
}

static void sweep_if_due(struct lineage *lineage)
{
	if (lineage->additions < lineage->sweep_interval)
		return;
	lineage->additions = 0;
	lineage->sweeps++;
	lineage->sweep_interval = size_max(MIN_SWEEP_INTERVAL, 8 * mark_living_families(lineage));
	LIST_EACH (node, &lineage->all_records) {
		struct record *record = CONTAINER_OF(node, struct record, link);
		if (kill(record->pid, 0) < 0 && errno == ESRCH)
			remove_record(lineage, record);
	}
	/* One pass can miss a family that forks and exits while it is made. */
	LIST_EACH (node, &lineage->all_families) {
		struct family *family = CONTAINER_OF(node, struct family, link);
		if (family->last_seen + 2 <= lineage->sweeps)
			remove_family(lineage, family);
	}
}

static struct record *find_record(struct lineage *lineage, const struct process *process)
{
	struct record *record = table_get(&lineage->records, BYTES_OF(process->pid));
	if (!record || record->start_time == process->start_time)
		return record;
	remove_record(lineage, record);
	return NULL;
}

static struct record *add_record(struct lineage *lineage, const struct process *process, struct image *image)
{
	AUTO(freep) struct record *record = malloc(sizeof *record);
	if (!record)
		return NULL;
	*record = (struct record){ .pid = process->pid,
				   .start_time = process->start_time,
				   .key = process->key };
	if (!table_put(&lineage->records, BYTES_OF(record->pid), record))
		return NULL;
	record->image = image_hold(image);
	list_append(&lineage->all_records, &record->link);
	lineage->additions++;
	return MOVE(record);
}

/* Returns `image`, or NULL if nothing now holds it. */
static struct image *add_family(struct lineage *lineage, struct image *image)
{
	AUTO(freep) struct family *family = image ? malloc(sizeof *family) : NULL;
	if (!family)
		return NULL;
	*family = (struct family){ .key = image->key, .last_seen = lineage->sweeps };
	if (!table_put(&lineage->families, BYTES_OF(family->key), family))
		return NULL;
	family->image = image_hold(image);
	list_append(&lineage->all_families, &MOVE(family)->link);
	lineage->additions++;
	return image;
}

static struct image *next_ancestor(const struct record *record)
{
	return record->image && record->started_image ? record->image->ancestor : record->image;
}

/* `record` is of the process that called exec, or NULL if none was seen to. */
static struct image *new_image(const struct lineage *lineage, const struct process *process,
			       const struct record *record, bool at_start)
{
	struct image *image =
		record ? image_new(lineage->proc, process, next_ancestor(record),
				   (struct image_exec){ record->image, record->exec_us }, at_start)
		       : image_new(lineage->proc, process, NULL, (struct image_exec){ 0 }, at_start);
	/* Another filter can hide the loader's call from us, and fake the result of any other. */
	if (image && process->key.seccomp_filters != lineage->own_filters)
		image->taint = "it was started under another program's seccomp filter";
	return image;
}

static bool started_alike(const struct image *a, const struct image *b)
{
	return a && b && a->taint == b->taint && a->start_was_seen == b->start_was_seen &&
	       strcmp(a->path, b->path) == 0 &&
	       slice_equal(buffer_slice(&a->variables), buffer_slice(&b->variables));
}

/* Keys repeat where addresses are not randomised, which the workload can arrange. Forks of two images with
 * one key cannot be told apart, so unless that makes no difference they get nothing from either. */
static void register_forks(struct lineage *lineage, const struct process *process, struct image *image)
{
	struct family *family = table_get(&lineage->families, BYTES_OF(process->key));
	if (!family) {
		add_family(lineage, image);
		return;
	}
	family->last_seen = lineage->sweeps;
	if (started_alike(family->image, image) && family->image->ancestor == image->ancestor) {
		image_release(family->image);
		family->image = image_hold(image);
		return;
	}
	image_release(family->image);
	family->image = new_image(lineage, process, NULL, false);
	if (family->image)
		family->image->taint =
			"its memory layout repeats that of another run, so the two cannot be told apart";
}

static void replace_image(struct lineage *lineage, struct record *record, const struct process *process,
			  bool at_start)
{
	struct image *image = new_image(lineage, process, record, at_start);
	/* With the layout unchanged, the exec may have failed, and the old code may be posing as a loader. */
	if (image && process_same_layout(&record->key, &process->key)) {
		if (started_alike(record->image, image)) {
			image_release(image);
			return;
		}
		if (!image->taint)
			image->taint = "it could not be told from the program that it replaced";
	}
	register_forks(lineage, process, image);
	image_release(record->image);
	record->image = image;
	record->key = process->key;
	record->started_image = true;
	record->called_exec = false;
}

static void update_record(struct lineage *lineage, struct record *record, const struct process *process,
			  bool at_start)
{
	bool filtered = record->key.seccomp_filters != process->key.seccomp_filters;
	if (!process_same_layout(&record->key, &process->key) ||
	    (record->called_exec && (at_start || filtered)))
		replace_image(lineage, record, process, at_start);
}

/* A static program may make no call that we see before its fork does. */
static void look_for_origin(struct lineage *lineage, const struct process *fork)
{
	struct process process = *fork;
	for (unsigned depth = 0; depth < MAX_FORK_DEPTH; depth++) {
		if (!process_read(lineage->proc, process.parent, &process) ||
		    !process_same_layout(&process.key, &fork->key))
			return;
		struct record *record = find_record(lineage, &process);
		if (record)
			update_record(lineage, record, &process, false);
	}
}

static struct image *identify_fork(struct lineage *lineage, const struct process *process)
{
	const struct family *family = table_get(&lineage->families, BYTES_OF(process->key));
	if (!family) {
		look_for_origin(lineage, process);
		family = table_get(&lineage->families, BYTES_OF(process->key));
	}
	if (family)
		return family->image;
	AUTO(image_releasep) struct image *orphan = new_image(lineage, process, NULL, false);
	return add_family(lineage, orphan);
}

bool lineage_note_exec(struct lineage *lineage, const struct process *process, bool is_entering,
		       struct image **ancestor)
{
	sweep_if_due(lineage);
	struct record *record = find_record(lineage, process);
	if (record) {
		update_record(lineage, record, process, false);
	} else if (!is_entering) {
		record = add_record(lineage, process, identify_fork(lineage, process));
	} else {
		if (!lineage->own_filters)
			lineage->own_filters = process->key.seccomp_filters;
		record = add_record(lineage, process, NULL);
	}
	if (!record)
		return false;
	record->called_exec = true;
	record->exec_us = clock_us(CLOCK_REALTIME);
	*ancestor = next_ancestor(record);
	return true;
}

bool lineage_awaits_start(const struct lineage *lineage, pid_t thread)
{
	/* A new image has one thread, whose id is the process's. */
	const struct record *record = table_get(&lineage->records, BYTES_OF(thread));
	return record && record->called_exec;
}

void lineage_note_start(struct lineage *lineage, const struct process *process)
{
	struct record *record = find_record(lineage, process);
	if (record)
		update_record(lineage, record, process, true);
}

struct image *lineage_identify(struct lineage *lineage, const struct process *process, bool *lasting)
{
	sweep_if_due(lineage);
	struct record *record = find_record(lineage, process);
	if (record)
		update_record(lineage, record, process, false);
	/* Another thread's exec may be under way. */
	*lasting = !record || !record->called_exec;
	return record ? record->image : identify_fork(lineage, process);
}
