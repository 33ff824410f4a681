#include "container/furnishing.h"

#include "common/file.h"
#include "container/rootfs.h"
#include "sandbox-setup/capture.h"
#include "sandbox-setup/inside.h"
#include "sandbox-setup/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* An engine passes these on unasked. They would only lead to a refusal, and may hold a password. */
static const char *const proxy_variables[] = { "HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY",
					       "http_proxy", "https_proxy", "ftp_proxy", "all_proxy" };

struct furnishing {
	const struct berth *berth;
	int root;
	struct spec *terms;
};

/* `own` is a path in VIEW_OWN. Whatever the umask, every user in the container can read it. */
static bool write_own(const struct furnishing *furnishing, const char *own, struct slice content,
		      struct error *err)
{
	AUTO(fd_closep)
	int fd = openat(furnishing->berth->fd, own + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	return (fd >= 0 && fchmod(fd, 0644) == 0 && file_write_all(fd, content)) ||
	       error_errno(err, "cannot write %s", own);
}

static void show(const struct furnishing *furnishing, const char *own, const char *destination)
{
	json_t *mounts = spec_array(furnishing->terms, furnishing->terms->json, "mounts");
	JSON_EACH (mount, mounts)
		if (json_says(mount, "destination", destination))
			return;
	spec_append(
		furnishing->terms, mounts,
		spec_new_bind(berth_file(furnishing->berth->path.text, own + 1).text, destination, false));
}

/* Lays `own` over a regular file of the image's, and returns that, open for reading, or -1. */
static int replace(const struct furnishing *furnishing, const char *path, const char *own)
{
	char real[PATH_MAX];
	struct stat status;
	AUTO(fd_closep)
	int fd = rootfs_follow(furnishing->root, path, real) ? inside_open(furnishing->root, real, O_PATH)
							     : -1;
	if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
		return -1;
	show(furnishing, own, real);
	return inside_open(furnishing->root, real, O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

static bool replace_keystore(const struct furnishing *furnishing, const char *path)
{
	AUTO(fd_closep) int fd = replace(furnishing, path, TRUST_KEYSTORE);
	return fd >= 0;
}

static bool add_trust(const struct furnishing *furnishing, const char *java_home, struct slice authority,
		      struct error *err)
{
	struct plan plan = { 0 };
	AUTO(packet_fds_close) struct packet_fds stores = { 0 };
	AUTO(fd_closep) int roots = -1;
	const char *roots_path = NULL;
	if (!write_own(furnishing, TRUST_AUTHORITY, SLICE_EMPTY, err) ||
	    !write_own(furnishing, TRUST_BUNDLE, SLICE_EMPTY, err) ||
	    !write_own(furnishing, TRUST_KEYSTORE, SLICE_EMPTY, err))
		return false;
	for (size_t i = 0; i < trust_system_bundles.count; i++) {
		AUTO(fd_closep) int fd = replace(furnishing, trust_system_bundles.items[i], TRUST_BUNDLE);
		if (roots < 0 && (roots = fd_move(&fd)) >= 0)
			roots_path = trust_system_bundles.items[i];
	}
	for (size_t i = 0; i < trust_system_keystores.count; i++)
		plan.java |= replace_keystore(furnishing, trust_system_keystores.items[i]);
	if (java_home) {
		plan.java |= replace_keystore(furnishing, berth_file(java_home, "lib/security/cacerts").text);
		plan.java |=
			replace_keystore(furnishing, berth_file(java_home, "jre/lib/security/cacerts").text);
	}
	return trust_open_stores(&plan, furnishing->berth->fd, &stores, err) &&
	       trust_fill_stores_from(&stores, roots, roots_path, authority, err);
}

/* Those in the home are left out: the runtime would make their directories root's. */
static bool add_preset_files(const struct furnishing *furnishing, const struct sandbox_file *file,
			     struct error *err)
{
	for (unsigned number = 0; file; file = file->next, number++) {
		char own[32], real[PATH_MAX];
		struct stat status;
		/* An empty file is the mount point that an earlier run left. */
		if (*file->path != '/' ||
		    (rootfs_follow(furnishing->root, file->path, real) &&
		     fstatat(furnishing->root, real + 1, &status, 0) == 0 && status.st_size))
			continue;
		snprintf(own, sizeof own, VIEW_OWN "/preset-%u", number);
		if (!write_own(furnishing, own, file->content, err))
			return false;
		show(furnishing, own, file->path);
	}
	return true;
}

static bool add_variables(struct spec *terms, const struct sandbox_request *request, json_t *placeholders,
			  struct error *err)
{
	json_t *variables = spec_object(terms, terms->json, "variables");
	for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
		spec_set(terms, variables, proxy_variables[i], json_null());
	for (size_t i = 0; i < trust_bundle_variables.count; i++)
		spec_set(terms, variables, trust_bundle_variables.items[i], json_string(TRUST_BUNDLE));
	spec_set(terms, variables, TRUST_AUTHORITY_VARIABLE, json_string(TRUST_AUTHORITY));
	spec_set(terms, variables, "POSTERN_SANDBOX", json_string(request->name));
	for (size_t i = 0; i < request->variables.count; i++) {
		const char *text = request->variables.items[i], *equals = strchrnul(text, '=');
		const char *value = *equals ? equals + 1 : getenv(text);
		if (value &&
		    json_object_setn_new(variables, text, (size_t)(equals - text), json_string(value)) != 0)
			return error_invalid(err, "a container's variables must be UTF-8, and %.*s is not",
					     (int)(equals - text), text);
	}
	terms->failed |= placeholders && json_object_update(variables, placeholders) != 0;
	return true;
}

bool furnishing_make(const struct berth *berth, int root, const json_t *process,
		     const struct sandbox_request *request, const struct sandbox_grant *grant,
		     struct spec *terms, struct error *err)
{
	const struct furnishing furnishing = { berth, root, terms };
	if (mkdirat(berth->fd, &VIEW_OWN[1], 0755) != 0 || fchmodat(berth->fd, &VIEW_OWN[1], 0755, 0) != 0)
		return error_errno(err, "cannot write in %s", berth->path.text);
	show(&furnishing, VIEW_OWN, VIEW_OWN);
	show(&furnishing, VIEW_OWN "/resolv.conf", "/etc/resolv.conf");
	return write_own(&furnishing, VIEW_OWN "/resolv.conf", SLICE("nameserver " CAPTURE_NAMESERVER "\n"),
			 err) &&
	       add_trust(&furnishing, spec_variable(process, "JAVA_HOME"), grant->ca_pem, err) &&
	       add_preset_files(&furnishing, request->files, err) &&
	       add_variables(terms, request, grant->environment, err) &&
	       spec_save(&(struct spec){ json_object_get(terms->json, "variables"), terms->failed },
			 berth_file(berth->path.text, BERTH_VARIABLES).text, err);
}
