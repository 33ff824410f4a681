#include "sandbox-setup/sentinel.h"

#include "common/clock.h"
#include "sandbox-setup/capture.h"
#include "sandbox-setup/sentinel_ebpf.h"
#include "sandbox-setup/syscall_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>

/* The C library's have a struct ip of their own. */
#include <linux/icmp.h>
#include <linux/ip.h>

enum { FAMILIES = 2, LAST_DATAGRAMS = 256 };

struct sentinel {
	struct event_base *loop;
	struct names *names;
	struct outbox *outbox;
	int proc;
	struct event *on_icmp[FAMILIES];
	size_t family_count;
	struct sentinel_ebpf *ebpf;
	struct sentinel_limiter limiter;
	uint32_t sequence;
	struct buffer encoded;
	bool has_ended;
};

static bool admits(struct sentinel *sentinel, enum sign sign, unsigned variety)
{
	/* What counts for nothing must not take the place of what does. */
	bool may_use_reserve = sign_meanings[sign].weight || sign == SIGN_FAREWELL;
	if (may_use_reserve ? outbox_has_reserve(sentinel->outbox) : !outbox_is_full(sentinel->outbox))
		return sentinel_limiter_admits(&sentinel->limiter, sign, variety, clock_coarse_ms());
	sentinel->limiter.dropped[sign_meanings[sign].kind]++;
	return false;
}

static void send_event(struct sentinel *sentinel, struct sentinel_event event)
{
	struct sentinel_dispatch dispatch = { .sequence = sentinel->sequence++, .event = event };
	dispatch.event.time_us = clock_us(CLOCK_REALTIME);
	memcpy(dispatch.dropped, sentinel->limiter.dropped, sizeof dispatch.dropped);
	if (sentinel->ebpf)
		dispatch.dropped[SENTINEL_FILE] += sentinel_ebpf_dropped(sentinel->ebpf);
	buffer_clear(&sentinel->encoded);
	sentinel_dispatch_encode(&dispatch, &sentinel->encoded);
	outbox_send(sentinel->outbox,
		    &(struct handoff){ .kind = HANDOFF_EVENT, .event = buffer_slice(&sentinel->encoded) },
		    -1);
}

static void send_deed(struct sentinel *sentinel, enum sign sign, const struct process *process,
		      const char *what)
{
	char path[SENTINEL_MAX_TEXT + 1];
	bool has_path = process_read_path(sentinel->proc, process->thread, path, sizeof path);
	send_event(sentinel, (struct sentinel_event){ .sign = sign,
						      .pid = process->inner_pid,
						      .program = slice_of_string(has_path ? path : NULL),
						      .what = slice_of_string(what) });
}

void sentinel_note_start(struct sentinel *sentinel, const struct process *process)
{
	if (admits(sentinel, SIGN_START, 0))
		send_deed(sentinel, SIGN_START, process, NULL);
}

void sentinel_note_heartbeat(struct sentinel *sentinel)
{
	if (!sentinel->has_ended && admits(sentinel, SIGN_HEARTBEAT, 0))
		send_event(sentinel,
			   (struct sentinel_event){ .sign = SIGN_HEARTBEAT, .what = SLICE("heartbeat") });
}

int sentinel_note_refusal(struct sentinel *sentinel, const struct seccomp_notif *request)
{
	const struct watched_call *call = syscall_filter_match(&request->data);
	if (!call)
		return EPERM;
	/* The tracepoint sees the heartbeat return, which shows that both sources work. */
	bool is_left_to_ebpf = call->sign == SIGN_HEARTBEAT && sentinel->ebpf;
	if (is_left_to_ebpf || !admits(sentinel, call->sign, syscall_filter_variety(call)))
		return call->error;
	struct process process;
	if (call->sign != SIGN_HEARTBEAT && process_read(sentinel->proc, (pid_t)request->pid, &process))
		send_deed(sentinel, call->sign, &process, call->name);
	else
		send_event(sentinel, (struct sentinel_event){ .sign = call->sign,
							      .what = slice_of_string(call->name) });
	return call->error;
}

static bool take_header(struct slice *in, void *header, size_t size)
{
	struct slice bytes;
	if (!slice_take(in, size, &bytes))
		return false;
	memcpy(header, bytes.at, size);
	return true;
}

static bool take_ipv4_header(struct slice *in, struct iphdr *header)
{
	struct slice options;
	return take_header(in, header, sizeof *header) &&
	       slice_take(in, (size_t)4 * header->ihl - sizeof *header, &options);
}

static bool take_ipv4_refusal(struct slice *in, struct ip *destination)
{
	struct iphdr header;
	struct icmphdr icmp;
	if (!take_ipv4_header(in, &header) || !take_header(in, &icmp, sizeof icmp) ||
	    icmp.type != ICMP_DEST_UNREACH || !take_ipv4_header(in, &header))
		return false;
	*destination = ip_from_v4(&header.daddr);
	return true;
}

static bool take_ipv6_refusal(struct slice *in, struct ip *destination)
{
	struct icmp6_hdr icmp;
	struct ip6_hdr header;
	if (!take_header(in, &icmp, sizeof icmp) || icmp.icmp6_type != ICMP6_DST_UNREACH ||
	    !take_header(in, &header, sizeof header))
		return false;
	memcpy(destination->bytes, &header.ip6_dst, sizeof destination->bytes);
	return true;
}

static void note_datagram(struct sentinel *sentinel, const struct ip *destination, uint16_t port)
{
	char address[IP_TEXT_SIZE], what[SENTINEL_MAX_TEXT];
	struct slice name = names_dialled(sentinel->names, destination);
	struct slice host = name.len ? name : slice_of_string(ip_format(destination, address));
	snprintf(what, sizeof what, "%.*s port %u", SLICE_ARGS(host), port);
	send_event(sentinel, (struct sentinel_event){ .sign = SIGN_UDP, .what = slice_of_string(what) });
}

/* The kernel answers a datagram that nobody hears with an ICMP error, which quotes its headers. Listening for
 * those costs TCP nothing, unlike a packet socket. */
static bool read_icmp(struct sentinel *sentinel, int socket)
{
	uint8_t packet[256];
	struct sockaddr_storage from = { 0 };
	ssize_t len = recvfrom(socket, packet, sizeof packet, 0, (struct sockaddr *)&from,
			       &(socklen_t){ sizeof from });
	if (len < 0)
		return false;
	struct slice rest = slice_of(packet, (size_t)len);
	struct ip destination;
	struct udphdr udp;
	if ((from.ss_family == AF_INET ? take_ipv4_refusal : take_ipv6_refusal)(&rest, &destination) &&
	    take_header(&rest, &udp, sizeof udp) && !capture_is_local(&destination) &&
	    admits(sentinel, SIGN_UDP, 0))
		note_datagram(sentinel, &destination, ntohs(udp.dest));
	return true;
}

static void on_icmp(int socket, UNUSED short what, void *context)
{
	read_icmp(context, socket);
}

bool sentinel_watch_datagrams(struct sentinel *sentinel, int socket)
{
	struct event *event = event_new(sentinel->loop, socket, EV_READ | EV_PERSIST, on_icmp, sentinel);
	if (event)
		sentinel->on_icmp[sentinel->family_count++] = event;
	return event && event_add(event, NULL) == 0;
}

static void on_kernel_event(void *context, const struct sentinel_event *event, unsigned variety)
{
	if (admits(context, event->sign, variety))
		send_event(context, *event);
}

bool sentinel_watch_kernel(struct sentinel *sentinel, pid_t init, struct error *err)
{
	sentinel->ebpf = sentinel_ebpf_new(sentinel->loop, init, on_kernel_event, sentinel, err);
	return sentinel->ebpf || error_prefix(err, "cannot watch with eBPF");
}

void sentinel_note_end(struct sentinel *sentinel)
{
	if (sentinel->has_ended)
		return;
	sentinel->has_ended = true;
	for (size_t i = 0; i < sentinel->family_count; i++)
		for (size_t count = 0;
		     count < LAST_DATAGRAMS && read_icmp(sentinel, event_get_fd(sentinel->on_icmp[i]));)
			count++;
	if (sentinel->ebpf)
		sentinel_ebpf_read(sentinel->ebpf);
	if (admits(sentinel, SIGN_FAREWELL, 0))
		send_event(sentinel, (struct sentinel_event){ .sign = SIGN_FAREWELL });
}

struct sentinel *sentinel_new(struct event_base *loop, struct names *names, struct outbox *outbox)
{
	struct sentinel *sentinel = malloc(sizeof *sentinel);
	if (sentinel)
		*sentinel = (struct sentinel){
			.loop = loop,
			.names = names,
			.outbox = outbox,
			.proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC),
			.encoded = buffer_with_limit(HANDOFF_MAX_SIZE),
		};
	return sentinel;
}

void sentinel_free(struct sentinel *sentinel)
{
	if (!sentinel)
		return;
	sentinel_ebpf_free(sentinel->ebpf);
	for (size_t i = 0; i < sentinel->family_count; i++)
		event_free(sentinel->on_icmp[i]);
	buffer_free(&sentinel->encoded);
	fd_closep(&sentinel->proc);
	free(sentinel);
}

static _Noreturn void *beat(UNUSED void *context)
{
	for (;;) {
		sleep(SENTINEL_HEARTBEAT_SECONDS);
		syscall(SYS_syslog, SYSCALL_FILTER_HEARTBEAT, NULL, 0);
	}
}

/* A failure shows as silence. */
void sentinel_start_heartbeat(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, beat, NULL);
}
