#include "sandbox-setup/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Distributions' headers are older than the kernels that we meet. */
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_IOCTL_DEV (1ULL << 15)
#define ACCESS_RESOLVE_UNIX (1ULL << 16)
#define SCOPE_ABSTRACT_UNIX_SOCKET (1ULL << 0)
#define SCOPE_SIGNAL (1ULL << 1)

#define ACCESS_OF_FIRST_ABI (ACCESS_REFER - 1)
#define ACCESS_TO_FILES \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_READ_FILE | \
	 ACCESS_TRUNCATE | ACCESS_IOCTL_DEV | ACCESS_RESOLVE_UNIX)

struct ruleset_attributes {
	uint64_t files, network, scopes;
};

int landlock_abi(void)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	return abi < 0 ? 0 : (int)abi;
}

bool landlock_open(struct landlock *landlock, int abi, struct error *err)
{
	struct ruleset_attributes attributes = {
		.files = ACCESS_OF_FIRST_ABI | (abi >= LANDLOCK_ABI_REFER ? ACCESS_REFER : 0) |
			 (abi >= LANDLOCK_ABI_TRUNCATE ? ACCESS_TRUNCATE : 0) |
			 (abi >= LANDLOCK_ABI_DEVICE_IOCTL ? ACCESS_IOCTL_DEV : 0) |
			 (abi >= LANDLOCK_ABI_UNIX_SOCKETS ? ACCESS_RESOLVE_UNIX : 0),
		.scopes = abi >= LANDLOCK_ABI_SCOPES ? SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL : 0,
	};
	landlock->handled = attributes.files;
	landlock->ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
	return landlock->ruleset >= 0 || error_errno(err, "cannot make a Landlock ruleset");
}

static uint64_t access_for(unsigned grants)
{
	uint64_t access = 0;
	if (grants & LANDLOCK_READ)
		access |= LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
	if (grants & LANDLOCK_EXECUTE)
		access |= LANDLOCK_ACCESS_FS_EXECUTE;
	if (grants & LANDLOCK_WRITE)
		access |= LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE | ACCESS_IOCTL_DEV;
	if (grants & LANDLOCK_CHANGE)
		access |= LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
			  LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
			  LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
			  LANDLOCK_ACCESS_FS_MAKE_SYM | ACCESS_REFER;
	if (grants & LANDLOCK_CONNECT)
		access |= ACCESS_RESOLVE_UNIX;
	return access;
}

bool landlock_allow(const struct landlock *landlock, const char *path, unsigned grants, struct error *err)
{
	AUTO(fd_closep) int fd = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return errno == ENOENT || errno == EACCES || error_errno(err, "cannot open %s", path);
	struct landlock_path_beneath_attr rule = { access_for(grants) & landlock->handled, fd };
	if (!S_ISDIR(status.st_mode))
		rule.allowed_access &= ACCESS_TO_FILES;
	/* EBADFD: a pipe, a socket or the like, which Landlock never restricts. */
	return syscall(SYS_landlock_add_rule, landlock->ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 ||
	       errno == EBADFD || error_errno(err, "cannot add a Landlock rule for %s", path);
}

bool landlock_enforce(const struct landlock *landlock, struct error *err)
{
	return syscall(SYS_landlock_restrict_self, landlock->ruleset, 0) == 0 ||
	       error_errno(err, "cannot enforce the Landlock rules");
}

void landlock_close(struct landlock *landlock)
{
	fd_closep(&landlock->ruleset);
}
