#include "cli/serve_key.h"

#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <sys/stat.h>

/* It appears whole or not at all, and never replaces one that another proxy has just made. */
static bool create_key(const char *path, struct error *err)
{
	uint8_t key[SERVER_KEY_SIZE];
	AUTO(freep) char *folder = strdup(path);
	AUTO(freep) char *temporary = NULL;
	if (!folder || asprintf(&temporary, "%s.XXXXXX", path) < 0 || RAND_priv_bytes(key, sizeof key) != 1)
		return error_memory(err);
	if (!file_make_directories(dirname(folder), err))
		return false;
	AUTO(fd_closep) int fd = mkostemp(temporary, O_CLOEXEC);
	bool is_made = (fd >= 0 && file_write_all(fd, slice_of(key, sizeof key)) && fsync(fd) == 0 &&
			(link(temporary, path) == 0 || errno == EEXIST)) ||
		       error_errno(err, "cannot create the key %s", path);
	unlink(temporary);
	explicit_bzero(key, sizeof key);
	return is_made;
}

bool serve_key_load(struct serve_config *file, uint8_t key[SERVER_KEY_SIZE], struct error *err)
{
	const char *path = serve_config_key_path(file, err);
	AUTO(buffer_free) struct buffer bytes = buffer_for_secrets(4 * KIB);
	struct stat status;
	if (!path || (access(path, F_OK) != 0 && !create_key(path, err)) || !file_read(path, &bytes, err))
		return false;
	if (stat(path, &status) != 0 || status.st_mode & S_IRWXO)
		return error_invalid(err,
				     "others can use the key %s; run `chmod 600` on it, or mount its Secret "
				     "with `defaultMode: 0440`",
				     path);
	if (buffer_len(&bytes) < SERVER_KEY_SIZE)
		return error_invalid(err, "the key %s is shorter than %d bytes", path, SERVER_KEY_SIZE);
	return EVP_Digest(buffer_slice(&bytes).at, buffer_len(&bytes), key, NULL, EVP_sha256(), NULL) ||
	       error_memory(err);
}
