#include "sandbox-setup/trust.h"

#include "common/file.h"
#include "sandbox-setup/keystore.h"
#include "sandbox-setup/tools.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define STORE_LIMIT (64 * MIB)

enum store { STORE_AUTHORITY, STORE_BUNDLE, STORE_JAVA };

static const char *const system_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

/* Each replaces a program's whole store. */
static const char *const bundle_variables[] = {
	"SSL_CERT_FILE",
	"CURL_CA_BUNDLE",
	"GIT_SSL_CAINFO",
	"REQUESTS_CA_BUNDLE",
	"PIP_CERT",
	"CARGO_HTTP_CAINFO",
	"DENO_CERT",
	"AWS_CA_BUNDLE",
	"NIX_SSL_CERT_FILE",
	"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

static const char *const system_keystores[] = { "/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts" };

const struct trust_names trust_system_bundles = { system_bundles, COUNT_OF(system_bundles) },
			 trust_system_keystores = { system_keystores, COUNT_OF(system_keystores) },
			 trust_bundle_variables = { bundle_variables, COUNT_OF(bundle_variables) };

static const char *const nss_modules[] = {
	"/usr/lib/x86_64-linux-gnu/pkcs11/p11-kit-trust.so",
	"/usr/lib/aarch64-linux-gnu/pkcs11/p11-kit-trust.so",
	"/usr/lib64/pkcs11/p11-kit-trust.so",
	"/usr/lib/pkcs11/p11-kit-trust.so",
};

static const char *first_present(const char *const *paths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (access(paths[i], R_OK) == 0)
			return paths[i];
	return NULL;
}

const char *trust_nss_module(void)
{
	return first_present(nss_modules, COUNT_OF(nss_modules));
}

static void add_store(struct view *view, const char *path)
{
	view_add(view, (struct view_entry){ .kind = VIEW_FILE, .path = path, .mode = 0644 });
}

static bool replace_store(struct view *view, const char *path, const char *store)
{
	char real[PATH_MAX];
	if (!realpath(path, real) || !view_showing(view, real))
		return false;
	view_cover(view, view_printf(view, "%s", real), store);
	return true;
}

/* Replacing each runtime's store is quieter than JAVA_TOOL_OPTIONS, which prints a line at every start. */
static void plan_java(struct plan *plan)
{
	struct view *view = &plan->view;
	for (size_t i = 0; i < COUNT_OF(system_keystores); i++)
		plan->java |= replace_store(view, system_keystores[i], TRUST_KEYSTORE);
	const char *java = tools_find(view, "java");
	const char *runtimes[] = { getenv("JAVA_HOME"),
				   java ? view_parent(view, view_parent(view, java)) : NULL };
	for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
		if (!runtimes[i])
			continue;
		plan->java |= replace_store(view, view_printf(view, "%s/lib/security/cacerts", runtimes[i]),
					    TRUST_KEYSTORE);
		plan->java |= replace_store(
			view, view_printf(view, "%s/jre/lib/security/cacerts", runtimes[i]), TRUST_KEYSTORE);
	}
	if (plan->java)
		add_store(view, TRUST_KEYSTORE);
}

/* An NSS database that holds no certificate, only the name of a module that reads the system's bundle.
 * NSS makes the rest on first use, and it stays right when a kept home meets a new authority. */
static void plan_nss(struct plan *plan)
{
	struct view *view = &plan->view;
	const char *module = trust_nss_module();
	const char *path = view_printf(view, "%s/.pki/nssdb/pkcs11.txt", plan->home);
	if (!module || view_showing(view, path))
		return;
	const char *modules =
		view_printf(view, "library=%s\nname=System trust\nNSS=trustOrder=100\n\n", module);
	view_add(view, (struct view_entry){ .kind = VIEW_FILE,
					    .path = path,
					    .mode = 0600,
					    .content = slice_of_string(modules) });
}

void trust_plan(struct plan *plan)
{
	add_store(&plan->view, TRUST_AUTHORITY);
	add_store(&plan->view, TRUST_BUNDLE);
	for (size_t i = 0; i < COUNT_OF(system_bundles); i++)
		replace_store(&plan->view, system_bundles[i], TRUST_BUNDLE);
	for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
		plan_set(plan, bundle_variables[i], TRUST_BUNDLE);
	plan_set(plan, TRUST_AUTHORITY_VARIABLE, TRUST_AUTHORITY);
	plan_java(plan);
	plan_nss(plan);
}

bool trust_open_stores(const struct plan *plan, int own, struct packet_fds *stores, struct error *err)
{
	const char *const paths[] = { [STORE_AUTHORITY] = TRUST_AUTHORITY,
				      [STORE_BUNDLE] = TRUST_BUNDLE,
				      [STORE_JAVA] = plan->java ? TRUST_KEYSTORE : NULL };
	for (size_t i = 0; i < COUNT_OF(paths) && paths[i]; i++) {
		if ((stores->fd[i] = openat(own, paths[i] + 1, O_RDWR | O_CLOEXEC)) < 0)
			return error_errno(err, "cannot open %s", paths[i]);
		stores->count++;
	}
	return true;
}

static bool copy_roots(int bundle, int roots, const char *path, struct error *err)
{
	ssize_t len = -1;
	for (size_t size = 0; roots >= 0 && (len = sendfile(bundle, roots, NULL, STORE_LIMIT)) > 0;)
		if ((size += (size_t)len) > STORE_LIMIT)
			return error_limit(err, "%s is larger than the limit of %zu bytes", path,
					   STORE_LIMIT);
	return (len == 0 && file_write_all(bundle, SLICE("\n"))) ||
	       error_errno(err, "cannot copy %s to the sandbox", path);
}

/* From the sandbox's copy of the bundle, which nobody can shorten while it is mapped. */
static bool fill_keystore(int keystore, int bundle)
{
	size_t size = (size_t)lseek(bundle, 0, SEEK_END);
	void *pem = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, bundle, 0);
	if (pem == MAP_FAILED)
		return false;
	bool filled = keystore_write(keystore, slice_of(pem, size));
	munmap(pem, size);
	return filled;
}

bool trust_fill_stores_from(const struct packet_fds *stores, int roots, const char *path,
			    struct slice authority_pem, struct error *err)
{
	const int *fd = stores->fd;
	if (path && !copy_roots(fd[STORE_BUNDLE], roots, path, err))
		return false;
	return (file_write_all(fd[STORE_AUTHORITY], authority_pem) &&
		file_write_all(fd[STORE_BUNDLE], authority_pem) &&
		(stores->count <= STORE_JAVA || fill_keystore(fd[STORE_JAVA], fd[STORE_BUNDLE]))) ||
	       error_errno(err, "cannot write the certificates in " VIEW_OWN);
}

bool trust_fill_stores(const struct packet_fds *stores, struct slice authority_pem, struct error *err)
{
	const char *path = first_present(system_bundles, COUNT_OF(system_bundles));
	AUTO(fd_closep) int roots = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;
	return trust_fill_stores_from(stores, roots, path, authority_pem, err);
}
