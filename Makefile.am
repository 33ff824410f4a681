# One non-recursive build. Each folder lists its own sources and unit tests in its build.mk.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) $(DEPENDENCY_CFLAGS) $(LLHTTP_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes \
	-Wstrict-prototypes $(WERROR_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed
ARFLAGS = cr

bin_PROGRAMS = postern
noinst_LIBRARIES = libpostern.a
check_PROGRAMS =
TESTS = $(check_PROGRAMS)
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE CONTRIBUTING.md .ci .clang-format .clang-tidy .flake8 .gitignore .dockerignore debian deploy docs scripts
EXTRA_DIST += tests/README.md tests/e2e tests/package.json tests/package-lock.json tests/pytest.ini

postern_SOURCES =
libpostern_a_SOURCES =
nodist_libpostern_a_SOURCES =

postern_LDADD = libpostern.a $(LLHTTP_ARCHIVE) $(LLHTTP_LIBS) $(DEPENDENCY_LIBS)
postern_DEPENDENCIES = libpostern.a $(LLHTTP_ARCHIVE)
# Unit tests
LDADD = libpostern.a $(LLHTTP_ARCHIVE) $(LLHTTP_LIBS) $(DEPENDENCY_LIBS) $(CMOCKA_LIBS)

if LLHTTP_SOURCES
LLHTTP_ARCHIVE = libllhttp.a
noinst_LIBRARIES += libllhttp.a
nodist_libllhttp_a_SOURCES = llhttp/api.c llhttp/http.c llhttp/llhttp.c
libllhttp_a_CFLAGS = -w $(HARDENING_CFLAGS)
CLEANFILES += $(nodist_libllhttp_a_SOURCES)
$(nodist_libllhttp_a_SOURCES):
	$(AM_V_GEN)$(MKDIR_P) llhttp && cp /usr/share/$@ $@
endif

include common/build.mk
include conf/build.mk
include inspect/build.mk
include policy/build.mk
include dnspin/build.mk
include credstore/build.mk
include audit/build.mk
include sandbox-setup/build.mk
include proxy/build.mk
include container/build.mk
include review/build.mk
include console/build.mk
include cli/build.mk
include deploy/build.mk
include tests/fuzz/build.mk

# The folders in EXTRA_DIST may hold what a build or a test left there.
dist-hook:
	chmod -R u+w $(distdir)
	rm -rf $(distdir)/$(generated) $(distdir)/scripts/benchmark/policy_scale
	find $(distdir) \( -name __pycache__ -o -name .deps -o -name .dirstamp -o -name '*.o' \) -prune -exec rm -rf {} +
