libpostern_a_SOURCES += sandbox-setup/callers.c sandbox-setup/callers.h
libpostern_a_SOURCES += sandbox-setup/capture.c sandbox-setup/capture.h
libpostern_a_SOURCES += sandbox-setup/examiner.c sandbox-setup/examiner.h
libpostern_a_SOURCES += sandbox-setup/handoff.c sandbox-setup/handoff.h
libpostern_a_SOURCES += sandbox-setup/hasher.c sandbox-setup/hasher.h
libpostern_a_SOURCES += sandbox-setup/image.c sandbox-setup/image.h
libpostern_a_SOURCES += sandbox-setup/inside.c sandbox-setup/inside.h
libpostern_a_SOURCES += sandbox-setup/invocation.c sandbox-setup/invocation.h
libpostern_a_SOURCES += sandbox-setup/lineage.c sandbox-setup/lineage.h
libpostern_a_SOURCES += sandbox-setup/nameserver.c sandbox-setup/nameserver.h
libpostern_a_SOURCES += sandbox-setup/netlink.c sandbox-setup/netlink.h
libpostern_a_SOURCES += sandbox-setup/notifier.c sandbox-setup/notifier.h
libpostern_a_SOURCES += sandbox-setup/outbox.c sandbox-setup/outbox.h
libpostern_a_SOURCES += sandbox-setup/process.c sandbox-setup/process.h
libpostern_a_SOURCES += sandbox-setup/supervisor.c sandbox-setup/supervisor.h
libpostern_a_SOURCES += sandbox-setup/tags.c sandbox-setup/tags.h
libpostern_a_SOURCES += sandbox-setup/tproxy.c sandbox-setup/tproxy.h
libpostern_a_SOURCES += sandbox-setup/background.c sandbox-setup/background.h
libpostern_a_SOURCES += sandbox-setup/publisher.c sandbox-setup/publisher.h
check_PROGRAMS += tests/unit/test_handoff
check_PROGRAMS += tests/unit/test_hasher
check_PROGRAMS += tests/unit/test_invocation
check_PROGRAMS += tests/unit/test_tags
libpostern_a_SOURCES += sandbox-setup/account.c sandbox-setup/account.h
libpostern_a_SOURCES += sandbox-setup/liaison.c sandbox-setup/liaison.h
libpostern_a_SOURCES += sandbox-setup/enclosure.c sandbox-setup/enclosure.h
libpostern_a_SOURCES += sandbox-setup/etc_files.c sandbox-setup/etc_files.h
libpostern_a_SOURCES += sandbox-setup/git_config.c sandbox-setup/git_config.h
libpostern_a_SOURCES += sandbox-setup/git_guard.c sandbox-setup/git_guard.h
libpostern_a_SOURCES += sandbox-setup/init.c sandbox-setup/init.h
libpostern_a_SOURCES += sandbox-setup/job.c sandbox-setup/job.h
libpostern_a_SOURCES += sandbox-setup/keystore.c sandbox-setup/keystore.h
libpostern_a_SOURCES += sandbox-setup/landlock.c sandbox-setup/landlock.h
libpostern_a_SOURCES += sandbox-setup/layout.c sandbox-setup/layout.h
libpostern_a_SOURCES += sandbox-setup/mounts.c sandbox-setup/mounts.h
libpostern_a_SOURCES += sandbox-setup/plan.c sandbox-setup/plan.h
libpostern_a_SOURCES += sandbox-setup/sandbox.c sandbox-setup/sandbox.h
libpostern_a_SOURCES += sandbox-setup/streams.c sandbox-setup/streams.h
libpostern_a_SOURCES += sandbox-setup/sweep.c sandbox-setup/sweep.h
libpostern_a_SOURCES += sandbox-setup/syscall_filter.c sandbox-setup/syscall_filter.h
libpostern_a_SOURCES += sandbox-setup/tools.c sandbox-setup/tools.h
libpostern_a_SOURCES += sandbox-setup/trust.c sandbox-setup/trust.h
libpostern_a_SOURCES += sandbox-setup/view.c sandbox-setup/view.h
libpostern_a_SOURCES += sandbox-setup/walk.c sandbox-setup/walk.h
libpostern_a_SOURCES += sandbox-setup/git_check.c
libpostern_a_SOURCES += sandbox-setup/namespaces.c sandbox-setup/namespaces.h
libpostern_a_SOURCES += sandbox-setup/proxy_confinement.c sandbox-setup/proxy_confinement.h
libpostern_a_SOURCES += sandbox-setup/linkage.c sandbox-setup/linkage.h
check_PROGRAMS += tests/unit/test_git_config
check_PROGRAMS += tests/unit/test_proxy_confinement
libpostern_a_SOURCES += sandbox-setup/pedigree.c sandbox-setup/pedigree.h
libpostern_a_SOURCES += sandbox-setup/freezer.c sandbox-setup/freezer.h
libpostern_a_SOURCES += sandbox-setup/sentinel.c sandbox-setup/sentinel.h sandbox-setup/sentinel_ebpf.h
libpostern_a_SOURCES += sandbox-setup/sentinel_event.c sandbox-setup/sentinel_event.h

EXTRA_DIST += sandbox-setup/sentinel_tracepoint.bpf.c
if EBPF
libpostern_a_SOURCES += sandbox-setup/sentinel_ebpf.c sandbox-setup/sentinel_tracepoint.h
CLEANFILES += sandbox-setup/sentinel_tracepoint.bpf.o sandbox-setup/sentinel_tracepoint.bytes
sandbox-setup/sentinel_ebpf.$(OBJEXT): sandbox-setup/sentinel_tracepoint.bytes
sandbox-setup/sentinel_tracepoint.bytes: sandbox-setup/sentinel_tracepoint.bpf.c sandbox-setup/sentinel_tracepoint.h
	$(AM_V_GEN)$(MKDIR_P) sandbox-setup && \
	$(CLANG) $(EBPF_CFLAGS) -Wall $(WERROR_CFLAGS) -I$(top_srcdir) -c $< -o $(@:.bytes=.bpf.o) && \
	od -An -v -tu1 $(@:.bytes=.bpf.o) | sed 's/[0-9][0-9]*/&,/g' >$@
else
libpostern_a_SOURCES += sandbox-setup/sentinel_without_ebpf.c
endif
