/* What /proc says of a process. */
#pragma once

#include "common/slice.h"

#include <sys/stat.h>

/* Tells one run of an executable from another. Forks share it, exec changes it, and the process cannot. */
struct process_layout {
	uint64_t device, inode;
	uint64_t code_start, code_end, stack_start, heap_start;
	uint64_t arguments_start, environment_start, environment_end;
};

struct process_key {
	struct process_layout layout; /* all zero if the executable is hidden from us */
	uint64_t seccomp_filters;
};

struct process {
	pid_t thread, pid, parent;
	uint32_t inner_pid; /* as the sandbox numbers it */
	uint64_t start_time;
	struct process_key key;
	struct stat executable;
};

/* `proc` is a /proc directory, and `thread` an id in it. False if the thread is gone. */
MUST_CHECK bool process_read(int proc, pid_t thread, struct process *process);

bool process_same_layout(const struct process_key *a, const struct process_key *b);

/* The executable's path as the kernel words it, cut to fit. Only the inode proves anything. */
MUST_CHECK bool process_read_path(int proc, pid_t thread, char *path, size_t size);

MUST_CHECK bool process_read_memory(pid_t thread, uint64_t address, void *bytes, size_t len);
