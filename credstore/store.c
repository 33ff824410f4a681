/* The file is a header, JSON under AES-256-GCM, and the tag, which also covers the header. The key comes from
 * the key material and the header's salt: through scrypt for a passphrase, and HMAC-SHA-256 otherwise. */
#include "credstore/store.h"

#include "common/file.h"
#include "conf/json.h"
#include "credstore/prompt.h"
#include "credstore/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define DIRECTORY "secrets"
#define STORE_FILE DIRECTORY "/store"
#define KEY_FILE DIRECTORY "/key"
#define SYSTEMD_CREDENTIAL "postern-store-key"
#define MAGIC "POSTERN"
#define MAX_STORE (16 * MIB)

enum { FORMAT_VERSION = 1, KEY_SIZE = 32, TAG_SIZE = 16, MIN_KEY_MATERIAL = 16, MAX_NAME = 100 };
enum { SCRYPT_N = 1 << 17, SCRYPT_R = 8, SCRYPT_MEMORY = 2 * 128 * SCRYPT_N * SCRYPT_R };
enum key_origin { FROM_KEY_FILE = 1, FROM_SYSTEMD, FROM_PASSPHRASE };

struct keying {
	uint8_t origin;
	uint8_t salt[16];
};

struct header {
	char magic[sizeof MAGIC - 1];
	uint8_t version;
	struct keying keying;
	uint8_t nonce[12];
};

struct store {
	char *path;
	json_t *entries; /* in place of the file, if there is no path */
	bool wants_passphrase;
	pthread_mutex_t lock; /* for what follows */
	struct keying keying; /* what `key` was made for */
	uint8_t key[KEY_SIZE];
};

bool store_exists(void)
{
	struct error ignored;
	AUTO(freep) char *path = file_state_path(STORE_FILE, &ignored);
	return path && access(path, F_OK) == 0;
}

bool store_is_name(const char *name)
{
	size_t len = 0;
	while (ascii_is_alphanumeric(name[len]) || name[len] == '_' || name[len] == '-')
		len++;
	return len && len <= MAX_NAME && !name[len];
}

int store_lock(const char *purpose, const char *name, struct error *err)
{
	AUTO(freep) char *directory = file_state_path(DIRECTORY, err);
	AUTO(buffer_free) struct buffer path = buffer_with_limit(8 * KIB);
	if (!directory || !file_make_directories(directory, err))
		return -1;
	buffer_printf(&path, "%s/%s%s.lock", directory, purpose, name);
	AUTO(fd_closep)
	int fd = buffer_string(&path) ? open(buffer_string(&path), O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
	if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) == 0)
		return fd_move(&fd);
	error_errno(err, "cannot take a lock in %s", directory);
	return -1;
}

/* The caller has the store's lock, so one temporary name will do. */
static bool replace_file(const char *path, struct slice bytes, struct error *err)
{
	AUTO(freep) char *directory_path = file_state_path(DIRECTORY, err);
	if (!directory_path)
		return false;
	AUTO(fd_closep) int directory = open(directory_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(fd_closep)
	int fd = openat(directory, "new", O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	return (fd >= 0 && file_write_all(fd, bytes) && fsync(fd) == 0 &&
		renameat(directory, "new", AT_FDCWD, path) == 0 && fsync(directory) == 0) ||
	       error_errno(err, "cannot write %s", path);
}

static bool read_key_file(bool is_new, struct buffer *material, struct error *err)
{
	AUTO(freep) char *path = file_state_path(KEY_FILE, err);
	if (!path)
		return false;
	AUTO(fd_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT && is_new) {
		uint8_t *room = buffer_reserve(material, KEY_SIZE);
		if (!room || RAND_priv_bytes(room, KEY_SIZE) != 1)
			return error_memory(err);
		buffer_commit(material, KEY_SIZE);
		return replace_file(path, buffer_slice(material), err);
	}
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return error_errno(err, "cannot open the store's key %s", path);
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return error_invalid(err, "others have access to the store's key: run `chmod 600 %s`", path);
	return file_read_fd(fd, path, material, err);
}

static int open_systemd_credential(void)
{
	const char *path = getenv("CREDENTIALS_DIRECTORY");
	AUTO(fd_closep) int directory = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	return openat(directory, SYSTEMD_CREDENTIAL, O_RDONLY | O_CLOEXEC);
}

static bool read_systemd_credential(struct buffer *material, struct error *err)
{
	AUTO(fd_closep) int fd = open_systemd_credential();
	return fd >= 0 ? file_read_fd(fd, SYSTEMD_CREDENTIAL, material, err)
		       : error_invalid(err, "the store's key is the systemd credential " SYSTEMD_CREDENTIAL
					    ", which is not loaded");
}

static bool read_passphrase(bool is_new, struct buffer *material, struct error *err)
{
	AUTO(buffer_free) struct buffer repeated = buffer_for_secrets(SECRET_MAX_SIZE);
	struct slice given = slice_of_string(getenv(STORE_PASSPHRASE_VARIABLE));
	if (given.len)
		return buffer_add(material, given) || error_limit(err, "the passphrase is too long");
	if (!prompt_for_secret("Passphrase of Postern's store: ", material, err) ||
	    (is_new && !prompt_for_secret("Once more: ", &repeated, err)))
		return error_prefix(err, "the store needs a passphrase, and " STORE_PASSPHRASE_VARIABLE
					 " is not set");
	if (!buffer_len(material))
		return error_invalid(err, "the passphrase is empty");
	return !is_new || slice_equal(buffer_slice(material), buffer_slice(&repeated)) ||
	       error_invalid(err, "the passphrases differ");
}

static bool derive_key(struct store *store, const struct keying *keying, bool is_new, struct error *err)
{
	AUTO(buffer_free) struct buffer material = buffer_for_secrets(SECRET_MAX_SIZE);
	bool is_passphrase = keying->origin == FROM_PASSPHRASE;
	if (!(is_passphrase                    ? read_passphrase(is_new, &material, err)
	      : keying->origin == FROM_SYSTEMD ? read_systemd_credential(&material, err)
					       : read_key_file(is_new, &material, err)))
		return false;
	struct slice bytes = buffer_slice(&material);
	if (!is_passphrase && bytes.len < MIN_KEY_MATERIAL)
		return error_invalid(err, "the store's key is shorter than %d bytes", MIN_KEY_MATERIAL);
	bool is_derived =
		is_passphrase
			? EVP_PBE_scrypt((const char *)bytes.at, bytes.len, keying->salt, sizeof keying->salt,
					 SCRYPT_N, SCRYPT_R, 1, SCRYPT_MEMORY, store->key, KEY_SIZE) == 1
			: EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, keying->salt, sizeof keying->salt,
				    bytes.at, bytes.len, store->key, KEY_SIZE, NULL) != NULL;
	store->keying = is_derived ? *keying : (struct keying){ 0 };
	return is_derived || error_memory(err);
}

static bool derive_first_key(struct store *store, struct error *err)
{
	AUTO(fd_closep) int credential = open_systemd_credential();
	struct keying keying = { .origin = credential >= 0 ? FROM_SYSTEMD : FROM_KEY_FILE };
	if (store->wants_passphrase || slice_of_string(getenv(STORE_PASSPHRASE_VARIABLE)).len)
		keying.origin = FROM_PASSPHRASE;
	return (RAND_bytes(keying.salt, sizeof keying.salt) == 1 || error_memory(err)) &&
	       derive_key(store, &keying, true, err);
}

/* In place. `tag` is written when sealing and checked otherwise. */
static bool run_cipher(const struct store *store, const struct header *header, uint8_t *text, size_t len,
		       uint8_t *tag, bool seals)
{
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	int written;
	bool is_done = cipher &&
		       EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, store->key, header->nonce, seals) &&
		       EVP_CipherUpdate(cipher, NULL, &written, (const uint8_t *)header, sizeof *header) &&
		       EVP_CipherUpdate(cipher, text, &written, text, (int)len) &&
		       (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag)) &&
		       EVP_CipherFinal_ex(cipher, text + len, &written) &&
		       (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag));
	EVP_CIPHER_CTX_free(cipher);
	return is_done;
}

static bool unseal(struct store *store, struct buffer *file, json_t **entries, struct error *err)
{
	struct header header;
	if (buffer_len(file) < sizeof header + TAG_SIZE ||
	    !slice_starts_with(buffer_slice(file), SLICE(MAGIC)))
		return error_invalid(err, "%s is not a credential store", store->path);
	memcpy(&header, file->memory, sizeof header);
	if (!error_check_version(err, store->path, header.version, FORMAT_VERSION))
		return false;
	if (memcmp(&header.keying, &store->keying, sizeof header.keying) != 0 &&
	    !derive_key(store, &header.keying, false, err))
		return false;
	uint8_t *text = file->memory + sizeof header;
	size_t len = buffer_len(file) - sizeof header - TAG_SIZE;
	if (!run_cipher(store, &header, text, len, text + len, false))
		return error_invalid(err, "cannot decrypt %s: the %s is wrong, or the file is damaged",
				     store->path,
				     header.keying.origin == FROM_PASSPHRASE ? "passphrase" : "key");
	*entries = json_loadb((const char *)text, len, 0, NULL);
	return *entries || error_memory(err);
}

static json_t *read_memory(struct store *store, struct error *err)
{
	pthread_mutex_lock(&store->lock);
	json_t *entries = json_deep_copy(store->entries);
	pthread_mutex_unlock(&store->lock);
	if (!entries)
		error_memory(err);
	return entries;
}

json_t *store_read(struct store *store, struct error *err)
{
	if (!store->path)
		return read_memory(store, err);
	AUTO(buffer_free) struct buffer file = buffer_for_secrets(MAX_STORE);
	json_t *entries = NULL;
	if (file_read(store->path, &file, err)) {
		pthread_mutex_lock(&store->lock);
		unseal(store, &file, &entries, err);
		pthread_mutex_unlock(&store->lock);
	} else if (err->kind == ERROR_SYSTEM && err->number == ENOENT && !(entries = json_object())) {
		error_memory(err);
	}
	return entries;
}

static bool seal(struct store *store, const json_t *entries, struct buffer *file, struct error *err)
{
	if (!store->keying.origin && !derive_first_key(store, err))
		return false;
	struct header header = { .version = FORMAT_VERSION, .keying = store->keying };
	memcpy(header.magic, MAGIC, sizeof header.magic);
	if (RAND_bytes(header.nonce, sizeof header.nonce) != 1)
		return error_memory(err);
	buffer_add(file, slice_of(&header, sizeof header));
	json_write(file, entries);
	uint8_t *tag = buffer_reserve(file, TAG_SIZE);
	if (!tag)
		return error_limit(err, "the store would be larger than %zu bytes", MAX_STORE);
	size_t len = buffer_len(file) - sizeof header;
	buffer_commit(file, TAG_SIZE);
	return run_cipher(store, &header, tag - len, len, tag, true) || error_memory(err);
}

bool store_edit(struct store *store, store_editor *change, void *context, struct error *err)
{
	AUTO(fd_closep) int lock = store_lock("store", "", err);
	AUTO(secret_json_freep) json_t *entries = lock < 0 ? NULL : store_read(store, err);
	AUTO(buffer_free) struct buffer file = buffer_for_secrets(MAX_STORE);
	if (!entries || !change(entries, context, err))
		return false;
	pthread_mutex_lock(&store->lock);
	bool is_sealed = store->path && seal(store, entries, &file, err);
	if (!store->path) {
		secret_json_free(store->entries);
		store->entries = MOVE(entries);
	}
	pthread_mutex_unlock(&store->lock);
	return !store->path || (is_sealed && replace_file(store->path, buffer_slice(&file), err));
}

struct store *store_in_memory(json_t *entries)
{
	struct store *store = malloc(sizeof *store);
	if (store)
		*store = (struct store){ .entries = json_incref(entries), .lock = PTHREAD_MUTEX_INITIALIZER };
	return store;
}

struct store *store_open(bool wants_passphrase, struct error *err)
{
	AUTO(store_freep) struct store *store = calloc(1, sizeof *store);
	if (!store) {
		error_memory(err);
		return NULL;
	}
	pthread_mutex_init(&store->lock, NULL);
	store->wants_passphrase = wants_passphrase;
	store->path = file_state_path(STORE_FILE, err);
	AUTO(secret_json_freep) json_t *entries = store->path ? store_read(store, err) : NULL;
	if (entries && wants_passphrase && store->keying.origin && store->keying.origin != FROM_PASSPHRASE) {
		error_invalid(err, "%s exists, and has a key instead of a passphrase", store->path);
		return NULL;
	}
	return entries ? MOVE(store) : NULL;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	explicit_bzero(store->key, sizeof store->key);
	pthread_mutex_destroy(&store->lock);
	secret_json_free(store->entries);
	free(store->path);
	free(store);
}
