#include "sandbox-setup/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
	STAT_AFTER_NAME = 3,
	STAT_PARENT = 4,
	STAT_START_TIME = 22,
	STAT_CODE_START = 26,
	STAT_CODE_END = 27,
	STAT_STACK_START = 28,
	STAT_HEAP_START = 47,
	STAT_ARGUMENTS_START = 48,
	STAT_ENVIRONMENT_START = 50,
	STAT_ENVIRONMENT_END = 51,
	STAT_FIELDS,
};

struct entry_path {
	char text[32];
};

static struct entry_path entry_path(pid_t thread, const char *name)
{
	struct entry_path path;
	snprintf(path.text, sizeof path.text, "%d/%s", thread, name);
	return path;
}

static struct slice read_entry(int proc, pid_t thread, const char *name, uint8_t *space, size_t size)
{
	struct entry_path path = entry_path(thread, name);
	AUTO(fd_closep) int fd = openat(proc, path.text, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? -1 : read(fd, space, size);
	return len < 0 ? SLICE_EMPTY : slice_of(space, (size_t)len);
}

static struct slice after_last(struct slice text, uint8_t byte)
{
	const uint8_t *last = memrchr(text.at, byte, text.len);
	return last ? slice_after(text, (size_t)(last - text.at) + 1) : SLICE_EMPTY;
}

/* Fields that are not plain numbers become 0. */
static bool read_stat(int proc, pid_t thread, uint64_t fields[STAT_FIELDS])
{
	uint8_t space[2 * KIB];
	/* The process chooses its name, which may hold anything, but no `)` comes after it. */
	struct slice text =
		slice_trim(after_last(read_entry(proc, thread, "stat", space, sizeof space), ')'));
	for (size_t i = STAT_AFTER_NAME; i < STAT_FIELDS; i++) {
		struct slice field;
		if (!slice_cut(&text, ' ', &field))
			return false;
		if (!slice_to_uint(field, UINT64_MAX, &fields[i]))
			fields[i] = 0;
	}
	return true;
}

/* The last number on the line that `label` begins. */
static bool status_number(struct slice status, struct slice label, uint64_t *value)
{
	size_t index;
	if (!slice_find(status, label, &index))
		return false;
	struct slice rest = slice_after(status, index + label.len), line;
	return slice_cut(&rest, '\n', &line) && slice_to_uint(after_last(line, '\t'), UINT32_MAX, value);
}

static bool read_status(int proc, struct process *process)
{
	uint8_t space[64 * KIB]; /* it lists every group of the user */
	struct slice status = read_entry(proc, process->thread, "status", space, sizeof space);
	uint64_t pid, inner_pid;
	if (!status_number(status, SLICE("\nTgid:"), &pid) ||
	    !status_number(status, SLICE("\nNStgid:"), &inner_pid) ||
	    !status_number(status, SLICE("\nSeccomp_filters:"), &process->key.seccomp_filters))
		return false;
	process->pid = (pid_t)pid;
	process->inner_pid = (uint32_t)inner_pid;
	return true;
}

bool process_read(int proc, pid_t thread, struct process *process)
{
	*process = (struct process){ .thread = thread };
	uint64_t fields[STAT_FIELDS];
	if (!read_status(proc, process) || !read_stat(proc, thread, fields))
		return false;
	struct entry_path link = entry_path(thread, "exe");
	if (fields[STAT_STACK_START] && fstatat(proc, link.text, &process->executable, 0) == 0)
		process->key.layout = (struct process_layout){
			.device = process->executable.st_dev,
			.inode = process->executable.st_ino,
			.code_start = fields[STAT_CODE_START],
			.code_end = fields[STAT_CODE_END],
			.stack_start = fields[STAT_STACK_START],
			.heap_start = fields[STAT_HEAP_START],
			.arguments_start = fields[STAT_ARGUMENTS_START],
			.environment_start = fields[STAT_ENVIRONMENT_START],
			.environment_end = fields[STAT_ENVIRONMENT_END],
		};
	/* A thread has a start time of its own. */
	if (process->pid != thread && !read_stat(proc, process->pid, fields))
		return false;
	process->parent = (pid_t)fields[STAT_PARENT];
	process->start_time = fields[STAT_START_TIME];
	return true;
}

bool process_same_layout(const struct process_key *a, const struct process_key *b)
{
	return memcmp(&a->layout, &b->layout, sizeof a->layout) == 0;
}

bool process_read_path(int proc, pid_t thread, char *path, size_t size)
{
	struct entry_path link = entry_path(thread, "exe");
	ssize_t len = readlinkat(proc, link.text, path, size - 1);
	if (len <= 0)
		return false;
	path[len] = '\0';
	return path[0] == '/';
}

bool process_read_memory(pid_t thread, uint64_t address, void *bytes, size_t len)
{
	struct iovec local = { bytes, len }, remote = { (void *)(uintptr_t)address, len };
	return process_vm_readv(thread, &local, 1, &remote, 1, 0) == (ssize_t)len;
}
