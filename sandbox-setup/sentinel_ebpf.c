#include "sandbox-setup/sentinel_ebpf.h"

#include "common/library.h"
#include "sandbox-setup/sentinel_tracepoint.h"
#include "sandbox-setup/syscall_filter.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* A flood must not keep the loop from its other work. */
enum { RECORDS_PER_TURN = TRACEPOINT_RING_SIZE / sizeof(struct tracepoint_record), KERNEL_MINOR_BITS = 20 };

static const uint8_t program_object[] = {
#include "sandbox-setup/sentinel_tracepoint.bytes"
};

#define EACH_FUNCTION(X) \
	X(lib, bpf_set_print) \
	X(bpf_, object__open_mem) \
	X(bpf_, object__load) \
	X(bpf_, object__close) \
	X(bpf_, object__next_program) \
	X(bpf_, object__find_map_fd_by_name) \
	X(bpf_, program__attach) \
	X(bpf_, link__destroy) \
	X(bpf_, map_update_elem) \
	X(bpf_, map_lookup_elem) \
	X(ring_, buffer__new) \
	X(ring_, buffer__consume) \
	X(ring_, buffer__free)

static struct {
	EACH_FUNCTION(LIBRARY_MEMBER)
} bpf;

#define ON_FILE(call, path_argument) \
	{ \
#call, SCMP_SYS(call), SIGN_FILE, path_argument \
	}
#define ON_PRIVILEGE(call) \
	{ \
#call, SCMP_SYS(call), SIGN_PRIVILEGE, 0 \
	}

/* Refused by the kernel itself, out of the notifier's sight. One that this machine lacks has a negative
 * number.
 */
static const struct traced_call {
	const char *name;
	int number;
	enum sign sign;
	uint8_t path_argument;
} traced_calls[] = {
	ON_FILE(open, 1),        ON_FILE(openat, 2),     ON_FILE(openat2, 2),     ON_FILE(creat, 1),
	ON_FILE(truncate, 1),    ON_FILE(unlink, 1),     ON_FILE(unlinkat, 2),    ON_FILE(rmdir, 1),
	ON_FILE(mkdir, 1),       ON_FILE(mkdirat, 2),    ON_FILE(mknod, 1),       ON_FILE(mknodat, 2),
	ON_FILE(rename, 1),      ON_FILE(renameat, 2),   ON_FILE(renameat2, 2),   ON_FILE(link, 1),
	ON_FILE(linkat, 2),      ON_FILE(symlink, 2),    ON_FILE(symlinkat, 1),   ON_FILE(chmod, 1),
	ON_FILE(fchmodat, 2),    ON_FILE(chown, 1),      ON_FILE(lchown, 1),      ON_FILE(fchownat, 2),
	ON_FILE(execve, 1),      ON_FILE(execveat, 2),   ON_PRIVILEGE(setuid),    ON_PRIVILEGE(setgid),
	ON_PRIVILEGE(setreuid),  ON_PRIVILEGE(setregid), ON_PRIVILEGE(setresuid), ON_PRIVILEGE(setresgid),
	ON_PRIVILEGE(setgroups), ON_PRIVILEGE(capset),
};

struct sentinel_ebpf {
	int namespace; /* held, so that no other gets its number */
	int state;
	struct bpf_object *object;
	struct bpf_link *link;
	struct ring_buffer *ring;
	struct event *on_records;
	size_t records_left;
	sentinel_ebpf_listener *listener;
	void *context;
};

static void tell(const struct sentinel_ebpf *ebpf, const struct tracepoint_record *record, enum sign sign,
		 const char *name, unsigned variety)
{
	char what[SENTINEL_MAX_TEXT];
	snprintf(what, sizeof what, "%s%s%.*s", name, *record->path ? " " : "", (int)sizeof record->path,
		 record->path);
	const struct sentinel_event event = {
		.sign = sign,
		.is_from_ebpf = true,
		.pid = record->pid,
		.program = slice_of(record->command, strnlen(record->command, sizeof record->command)),
		.what = slice_of_string(what),
	};
	ebpf->listener(ebpf->context, &event, variety);
}

static int on_record(void *context, void *bytes, UNUSED size_t size)
{
	struct sentinel_ebpf *ebpf = context;
	const struct tracepoint_record *record = bytes;
	struct seccomp_data data = { .nr = (int)record->call };
	memcpy(data.args, record->arguments, sizeof record->arguments);
	const struct watched_call *watched = syscall_filter_match(&data);
	if (watched)
		tell(ebpf, record, watched->sign, watched->name, syscall_filter_variety(watched));
	/* To a change of id, EINVAL says that the sandbox has no such user. */
	for (const struct traced_call *call = traced_calls; call < traced_calls + COUNT_OF(traced_calls);
	     call++)
		if (call->number == data.nr && (record->error != EINVAL || call->sign == SIGN_PRIVILEGE))
			tell(ebpf, record, call->sign, call->name, 0);
	return --ebpf->records_left ? 0 : -EAGAIN;
}

void sentinel_ebpf_read(struct sentinel_ebpf *ebpf)
{
	ebpf->records_left = RECORDS_PER_TURN;
	bpf.buffer__consume(ebpf->ring);
}

static void on_records(UNUSED int fd, UNUSED short what, void *context)
{
	sentinel_ebpf_read(context);
}

uint32_t sentinel_ebpf_dropped(const struct sentinel_ebpf *ebpf)
{
	struct tracepoint_state state;
	return bpf.map_lookup_elem(ebpf->state, &(uint32_t){ 0 }, &state) == 0 ? state.dropped : 0;
}

static void watch_call(struct tracepoint_state *state, int number, uint8_t path_argument)
{
	if (number >= 0 && number < TRACEPOINT_CALLS)
		state->calls[number] = (struct tracepoint_watch){ true, path_argument };
}

static bool aim(struct sentinel_ebpf *ebpf, pid_t init, struct error *err)
{
	char path[64];
	struct stat status;
	snprintf(path, sizeof path, "/proc/%d/ns/pid", init);
	ebpf->namespace = open(path, O_RDONLY | O_CLOEXEC);
	if (ebpf->namespace < 0 || fstat(ebpf->namespace, &status) != 0)
		return error_errno(err, "cannot open %s", path);
	struct tracepoint_state state = {
		.namespace_device = major(status.st_dev) << KERNEL_MINOR_BITS | minor(status.st_dev),
		.namespace_inode = status.st_ino,
	};
	for (size_t i = 0; i < COUNT_OF(traced_calls); i++)
		watch_call(&state, traced_calls[i].number, traced_calls[i].path_argument);
	/* A filter of the workload's own can hide these from the notifier. */
	for (const struct watched_call *call = watched_calls; call->name; call++)
		watch_call(&state, call->number, 0);
	ebpf->state = bpf.object__find_map_fd_by_name(ebpf->object, "state");
	return bpf.map_update_elem(ebpf->state, &(uint32_t){ 0 }, &state, BPF_ANY) == 0 ||
	       error_errno(err, "cannot set up the program");
}

static bool load(struct sentinel_ebpf *ebpf, struct error *err)
{
	if (!library_load("libbpf.so.1", EACH_FUNCTION(LIBRARY_NAME), &bpf, err))
		return false;
	bpf.bpf_set_print(NULL);
	ebpf->object = bpf.object__open_mem(program_object, sizeof program_object, NULL);
	if (ebpf->object && bpf.object__load(ebpf->object) == 0)
		return true;
	return errno == EPERM ? error_invalid(err, "it needs root")
			      : error_errno(err, "the kernel, which needs BTF, does not take the program");
}

static bool attach(struct sentinel_ebpf *ebpf, struct event_base *loop, struct error *err)
{
	int records = bpf.object__find_map_fd_by_name(ebpf->object, "records");
	return ((ebpf->ring = bpf.buffer__new(records, on_record, ebpf, NULL)) &&
		(ebpf->on_records = event_new(loop, records, EV_READ | EV_PERSIST, on_records, ebpf)) &&
		event_add(ebpf->on_records, NULL) == 0 &&
		(ebpf->link = bpf.program__attach(bpf.object__next_program(ebpf->object, NULL)))) ||
	       error_errno(err, "cannot attach to the tracepoint sys_exit");
}

struct sentinel_ebpf *sentinel_ebpf_new(struct event_base *loop, pid_t init, sentinel_ebpf_listener *listener,
					void *context, struct error *err)
{
	AUTO(sentinel_ebpf_freep) struct sentinel_ebpf *ebpf = malloc(sizeof *ebpf);
	if (!ebpf) {
		error_memory(err);
		return NULL;
	}
	*ebpf = (struct sentinel_ebpf){ .namespace = -1, .listener = listener, .context = context };
	return load(ebpf, err) && aim(ebpf, init, err) && attach(ebpf, loop, err) ? MOVE(ebpf) : NULL;
}

void sentinel_ebpf_free(struct sentinel_ebpf *ebpf)
{
	if (!ebpf)
		return;
	if (ebpf->on_records)
		event_free(ebpf->on_records);
	if (ebpf->object) {
		bpf.link__destroy(ebpf->link);
		bpf.buffer__free(ebpf->ring);
		bpf.object__close(ebpf->object);
	}
	fd_closep(&ebpf->namespace);
	free(ebpf);
}
