#include "sandbox-setup/trust.h"

#include "common/file.h"
#include "sandbox-setup/tools.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define AUTHORITY VIEW_OWN "/ca.pem"
#define BUNDLE VIEW_OWN "/ca-bundle.pem"
#define KEYSTORE VIEW_OWN "/cacerts"
#define STORE_LIMIT (64 * MIB)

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
		plan->java |= replace_store(view, system_keystores[i], KEYSTORE);
	const char *java = tools_find(view, "java");
	const char *runtimes[] = { getenv("JAVA_HOME"),
				   java ? view_parent(view, view_parent(view, java)) : NULL };
	for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
		if (!runtimes[i])
			continue;
		plan->java |= replace_store(view, view_printf(view, "%s/lib/security/cacerts", runtimes[i]),
					    KEYSTORE);
		plan->java |= replace_store(
			view, view_printf(view, "%s/jre/lib/security/cacerts", runtimes[i]), KEYSTORE);
	}
	if (plan->java)
		add_store(view, KEYSTORE);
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
	add_store(&plan->view, AUTHORITY);
	add_store(&plan->view, BUNDLE);
	for (size_t i = 0; i < COUNT_OF(system_bundles); i++)
		replace_store(&plan->view, system_bundles[i], BUNDLE);
	for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
		plan_set(plan, bundle_variables[i], BUNDLE);
	plan_set(plan, "NODE_EXTRA_CA_CERTS", AUTHORITY);
	plan_java(plan);
	plan_nss(plan);
}

bool trust_open(struct trust *trust, const struct plan *plan, struct error *err)
{
	*trust = (struct trust){ .plan = plan, .roots = -1, .bundle = -1, .keystore.fd = -1 };
	const char *bundle = first_present(system_bundles, COUNT_OF(system_bundles));
	return !bundle || (trust->roots = open(bundle, O_RDONLY | O_CLOEXEC | O_NOCTTY)) >= 0 ||
	       error_errno(err, "cannot open %s", bundle);
}

static int open_store(int own, const char *store)
{
	return openat(own, store + 1, O_RDWR | O_CLOEXEC);
}

/* From the sandbox's copy of the bundle, which nobody can shorten while it is mapped. */
static bool fill_keystore(struct trust *trust, int own, size_t size)
{
	void *roots = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, trust->bundle, 0);
	if (roots == MAP_FAILED)
		return false;
	bool filled = (trust->keystore.fd = open_store(own, KEYSTORE)) >= 0 &&
		      keystore_add(&trust->keystore, slice_of(roots, size));
	munmap(roots, size);
	return filled;
}

bool trust_write_roots(struct trust *trust, int own, struct error *err)
{
	AUTO(fd_closep) int roots = fd_move(&trust->roots);
	size_t size = 0;
	ssize_t len = 0;
	trust->bundle = open_store(own, BUNDLE);
	while (roots >= 0 && (len = sendfile(trust->bundle, roots, NULL, STORE_LIMIT)) > 0)
		if ((size += (size_t)len) > STORE_LIMIT)
			return error_limit(err,
					   "the system's bundle of certificates is larger than %zu bytes",
					   STORE_LIMIT);
	if (len < 0 || !file_write_all(trust->bundle, SLICE("\n")))
		return error_errno(err, "cannot copy the system's bundle of certificates to " BUNDLE);
	return !trust->plan->java || fill_keystore(trust, own, size + 1) ||
	       error_errno(err, "cannot write " KEYSTORE);
}

bool trust_finish(struct trust *trust, int own, struct slice authority_pem, struct error *err)
{
	AUTO(fd_closep) int authority = open_store(own, AUTHORITY);
	bool written = (authority >= 0 && file_write_all(authority, authority_pem) &&
			file_write_all(trust->bundle, authority_pem) &&
			(!trust->plan->java || (keystore_add(&trust->keystore, authority_pem) &&
						keystore_seal(&trust->keystore)))) ||
		       error_errno(err, "cannot write the sandbox's CA in " VIEW_OWN);
	fd_closep(&trust->bundle);
	fd_closep(&trust->keystore.fd);
	return written;
}
