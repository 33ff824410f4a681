#include "cli/serve_files.h"

#include "common/file.h"
#include "credstore/profile.h"
#include "review/notice.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define RECORDS "served"

enum { RECORD_VERSION = 1 };

static bool add_path(json_t *paths, const char *path)
{
	return !path || json_array_append_new(paths, json_string(path)) == 0;
}

json_t *serve_files_list(struct serve_config *started, struct serve_config *now,
			 const struct serve_grants *grants, struct error *err)
{
	AUTO(freep) char *state = file_state_path("", err);
	const char *key = state ? serve_config_key_path(started, err) : NULL;
	if (!key)
		return NULL;
	json_auto_t *hidden = json_pack("[s s s* s* s*]", key, state, serve_config_log_path(started),
					serve_config_path(now, now->upstream_proxy.password_file),
					getenv("CREDENTIALS_DIRECTORY"));
	json_auto_t *inputs =
		json_pack("[s s* s* s* s*]", now->path, serve_config_path(now, now->boundary),
			  serve_config_path(now, now->ceiling), serve_config_path(now, now->upstream_ca),
			  serve_config_path(now, now->upstream_proxy.ca));
	/* A password in the URL makes the configuration itself a secret. */
	bool is_whole = !slice_has_byte(now->upstream_proxy.url, '@') || add_path(hidden, now->path);
	CONF_EACH (const struct notice_target, target, now->notices)
		is_whole = is_whole && add_path(hidden, notice_secret_file(target, now->path));
	const struct serve_client *clients = now->explicit_proxy.clients.items;
	for (size_t i = 0; i < now->explicit_proxy.clients.count; i++)
		is_whole = is_whole && add_path(hidden, serve_config_path(now, clients[i].password_file)) &&
			   add_path(inputs, serve_config_path(now, clients[i].policy));
	is_whole = is_whole && add_path(hidden, serve_config_path(now, now->remote.key)) &&
		   add_path(inputs, serve_config_path(now, now->remote.certificate)) &&
		   add_path(inputs, serve_config_path(now, now->remote.client_ca));
	CONF_EACH (const struct serve_workload, workload, now->remote.workloads)
		is_whole = is_whole && add_path(inputs, serve_config_path(now, workload->policy));
	CONF_EACH (const struct serve_grant, grant, now->credentials)
		if (grant->profile.len && profile_names_file((const char *)grant->profile.at))
			is_whole = is_whole && add_path(inputs, serve_config_path(now, grant->profile));
	for (size_t i = 0; i < grants->count; i++) {
		struct policy_strings sources = wallet_files(grants->lenders[i].wallet);
		for (size_t j = 0; j < sources.count; j++)
			is_whole = is_whole && add_path(hidden, sources.items[j]);
	}
	json_t *files = is_whole ? json_pack("{si sO sO ss*}", "v", RECORD_VERSION, "hidden", hidden,
					     "inputs", inputs, "log", serve_config_log_path(started))
				 : NULL;
	if (!files)
		error_invalid(err, "the paths of the proxy's files must be UTF-8");
	return files;
}

bool serve_files_record(const char *config_path, const json_t *files, struct error *err)
{
	AUTO(freep) char *folder = file_state_path(RECORDS, err);
	AUTO(freep) char *path = NULL;
	AUTO(freep) char *draft = NULL;
	if (!folder || !file_make_directories(folder, err))
		return false;
	if (asprintf(&path, "%s/%016" PRIx64, folder, XXH3_64bits(config_path, strlen(config_path))) < 0 ||
	    asprintf(&draft, "%s.new", path) < 0)
		return error_memory(err);
	return (json_dump_file(files, draft, 0) == 0 && rename(draft, path) == 0) ||
	       error_errno(err, "cannot write %s", path);
}

static bool shield_paths(struct run_options *options, const json_t *paths, int mode,
			 struct policy_strings *list, struct error *err)
{
	size_t index;
	const json_t *item;
	json_array_foreach (paths, index, item) {
		const char *path = arena_string(&options->arena, slice_of_string(json_string_value(item)));
		struct stat status;
		if (!path)
			return error_memory(err);
		/* An owner can change a file's mode, and a log may be a device. */
		if (stat(path, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) &&
		    (status.st_uid == geteuid() || access(path, mode) == 0) &&
		    !run_options_append(options, list, path, err))
			return false;
	}
	return true;
}

static bool shield(struct run_options *options, const json_t *files, struct error *err)
{
	return shield_paths(options, json_object_get(files, "hidden"), R_OK, &options->request.hidden, err) &&
	       shield_paths(options, json_object_get(files, "inputs"), W_OK, &options->request.inputs, err);
}

bool serve_files_shield(struct run_options *options, const json_t *files, struct error *err)
{
	AUTO(freep) char *folder = file_state_path(RECORDS, err);
	DIR *records = folder ? opendir(folder) : NULL;
	bool is_done = shield(options, files, err);
	for (const struct dirent *entry; is_done && records && (entry = readdir(records));) {
		const char *path = arena_printf(&options->arena, "%s/%s", folder, entry->d_name);
		json_auto_t *recorded = path && *entry->d_name != '.' ? json_load_file(path, 0, NULL) : NULL;
		is_done = error_check_version(err, path, json_integer_value(json_object_get(recorded, "v")),
					      RECORD_VERSION) &&
			  (json_equal(recorded, files) || shield(options, recorded, err));
	}
	if (records)
		closedir(records);
	return is_done;
}
