"""Makes Postern see an older kernel."""

import ctypes
import subprocess

SYS_LANDLOCK_CREATE_RULESET = 444
LANDLOCK_ABI = max(0, ctypes.CDLL(None).syscall(SYS_LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1))

SHIM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>

long syscall(long call, long a, long b, long c, long d, long e, long f)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    if (call == SYS_landlock_create_ruleset && !a && LANDLOCK_ABI >= 0)
        return LANDLOCK_ABI ? LANDLOCK_ABI : (errno = ENOSYS, -1);
    if (call == SYS_clone && (a & CLONE_NEWUSER) && !USER_NAMESPACES)
        return errno = EPERM, -1;
    return real(call, a, b, c, d, e, f);
}
"""


def older_kernel(postern, landlock_abi=-1, user_namespaces=True):
    """The variables for a run. The kernel enforces only what Postern asks for, so the effect is real."""
    library = postern.directory / "older-kernel.so"
    subprocess.run(["cc", "-shared", "-fPIC", f"-DLANDLOCK_ABI={min(landlock_abi, LANDLOCK_ABI)}",
                    f"-DUSER_NAMESPACES={int(user_namespaces)}", "-o", library, "-xc", "-"],
                   input=SHIM, text=True, check=True)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
