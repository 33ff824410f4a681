AC_PREREQ([2.69])
AC_INIT([Postern], [0.1.0], [], [postern])
AC_CONFIG_SRCDIR([cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing: install the package pkg-config])])
PKG_PROG_PKG_CONFIG
AM_PATH_PYTHON([3.10], [], [AC_MSG_ERROR([the man pages and completions need Python 3.10 or later: install python3])])

# POSTERN_REQUIRE(VARIABLE, pkg-config module, Debian package)
AC_DEFUN([POSTERN_REQUIRE], [
  PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing $3"])
  DEPENDENCY_CFLAGS="$DEPENDENCY_CFLAGS $[]$1_CFLAGS"
  DEPENDENCY_LIBS="$DEPENDENCY_LIBS $[]$1_LIBS"
])

missing=
POSTERN_REQUIRE([OPENSSL], [openssl >= 3.0], [libssl-dev])
POSTERN_REQUIRE([LIBEVENT], [libevent_core >= 2.1], [libevent-dev])
POSTERN_REQUIRE([CARES], [libcares >= 1.16], [libc-ares-dev])
POSTERN_REQUIRE([YAML], [yaml-0.1], [libyaml-dev])
POSTERN_REQUIRE([JANSSON], [jansson >= 2.14], [libjansson-dev])
POSTERN_REQUIRE([NGHTTP2], [libnghttp2 >= 1.50], [libnghttp2-dev])
# It came with 1.57, and with security updates of older versions.
AC_CHECK_LIB([nghttp2], [nghttp2_option_set_stream_reset_rate_limit], [:], [missing="$missing libnghttp2-dev (up to date)"])
# From 1.57, or from a distribution's fix for the rapid reset.
AC_CHECK_LIB([nghttp2], [nghttp2_option_set_stream_reset_rate_limit], [:],
  [missing="$missing libnghttp2-dev (with its security updates)"], [$NGHTTP2_LIBS])
POSTERN_REQUIRE([SECCOMP], [libseccomp >= 2.5], [libseccomp-dev])
POSTERN_REQUIRE([MNL], [libmnl], [libmnl-dev])
POSTERN_REQUIRE([ZLIB], [zlib], [zlib1g-dev])
AC_CHECK_HEADER([xxhash.h], [], [missing="$missing libxxhash-dev"])
# The broker loads libcurl when it needs it, so only its header is used here.
AC_CHECK_HEADER([curl/curl.h], [], [missing="$missing libcurl4-openssl-dev"])
AC_CHECK_HEADER([sqlite3.h], [], [missing="$missing libsqlite3-dev"])
# So does the console with libwebsockets, whose name changes with its interface.
PKG_CHECK_EXISTS([libwebsockets >= 4.1], [
  lws_soname=$(objdump -p "$($CC $LDFLAGS -print-file-name=libwebsockets.so)" | sed -n 's/^ *SONAME *//p')
])
AS_IF([test -z "$lws_soname"], [missing="$missing libwebsockets-dev"])
AC_DEFINE_UNQUOTED([LIBWEBSOCKETS_SONAME], ["$lws_soname"], [The libwebsockets that matches its headers])
AC_CHECK_LIB([wslay], [wslay_event_recv], [DEPENDENCY_LIBS="$DEPENDENCY_LIBS -lwslay"],
  [missing="$missing libwslay-dev"])

# Debian 12 and Ubuntu 24.04 package llhttp only as sources.
PKG_CHECK_MODULES([LLHTTP], [libllhttp >= 9], [llhttp_sources=no], [
  llhttp_sources=yes
  LLHTTP_CFLAGS="-isystem /usr/share/include/llhttp -DLLHTTP_STRICT_MODE=1"
  test -f /usr/share/llhttp/llhttp.c || missing="$missing libllhttp-dev (or, where there is none, node-llhttp)"
])
AM_CONDITIONAL([LLHTTP_SOURCES], [test $llhttp_sources = yes])

AS_IF([test -n "$missing"], [AC_MSG_ERROR([libraries are missing. On Debian or Ubuntu, install:$missing])])
AC_SUBST([DEPENDENCY_CFLAGS])
AC_SUBST([DEPENDENCY_LIBS])

# libbpf is loaded when it is needed, so only its headers are used here.
AC_ARG_ENABLE([ebpf], [AS_HELP_STRING([--disable-ebpf], [leave out the sentinel's eBPF program])])
AC_CHECK_PROGS([CLANG], [clang], [false])
AC_SUBST([EBPF_CFLAGS], ["-target bpf -O2 -g -idirafter /usr/include/$($CC -print-multiarch 2>/dev/null)"])
AS_IF([test "$enable_ebpf" = no], [AC_MSG_NOTICE([eBPF is left out])],
  [$PKG_CONFIG --exists 'libbpf >= 1.0' && $CLANG $EBPF_CFLAGS -c -x c /dev/null -o /dev/null], [enable_ebpf=yes],
  [test "$enable_ebpf" = yes], [AC_MSG_ERROR([eBPF needs the packages clang and libbpf-dev (1.0 or later)])],
  [AC_MSG_WARN([eBPF is left out: it needs the packages clang and libbpf-dev (1.0 or later)])])
AM_CONDITIONAL([EBPF], [test "$enable_ebpf" = yes])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([`make check' needs the package libcmocka-dev])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
  [HARDENING_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"],
  [HARDENING_CFLAGS="-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3"])
HARDENING_CFLAGS="$HARDENING_CFLAGS -fPIE -fstack-protector-strong -fstack-clash-protection"
AC_SUBST([HARDENING_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
