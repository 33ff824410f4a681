#include "review/store.h"

#include "common/file.h"
#include "common/library.h"
#include "conf/emit.h"

#include <errno.h>
#include <pthread.h>
#include <sqlite3.h>
#include <sys/stat.h>

#define VERSION 1
#define KEPT_ROWS 1000
#define QUOTE(text) #text
#define OFFSET(number) "OFFSET " QUOTE(number)
#define SET_VERSION(number) "PRAGMA user_version = " QUOTE(number)

enum { BUSY_MS = 3000 };

#define EACH_FUNCTION(X) \
	X(sqlite3_, open_v2) \
	X(sqlite3_, close) \
	X(sqlite3_, busy_timeout) \
	X(sqlite3_, errmsg) \
	X(sqlite3_, prepare_v2) \
	X(sqlite3_, bind_text) X(sqlite3_, step) X(sqlite3_, column_text) X(sqlite3_, finalize)

static struct {
	EACH_FUNCTION(LIBRARY_MEMBER)
} sqlite;

static bool load_sqlite(struct error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool is_loaded;
	pthread_mutex_lock(&lock);
	bool ok = is_loaded =
		is_loaded || library_load("libsqlite3.so.0", EACH_FUNCTION(LIBRARY_NAME), &sqlite, err);
	pthread_mutex_unlock(&lock);
	return ok;
}

static bool add_row(sqlite3_stmt *statement, json_t *rows)
{
	const char *text = (const char *)sqlite.column_text(statement, 0);
	return json_array_append_new(rows, json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)) == 0;
}

/* One statement. ?1 is `value`, as JSON. The first column of each row, which is JSON too, joins `rows`. */
static bool run(struct review_store *store, const char *sql, const json_t *value, json_t *rows,
		struct error *err)
{
	AUTO(freep) char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
	if (value && !text)
		return error_memory(err);
	sqlite3_stmt *statement = NULL;
	int result = sqlite.prepare_v2(store->database, sql, -1, &statement, NULL);
	if (result == SQLITE_OK && value)
		result = sqlite.bind_text(statement, 1, text, -1, SQLITE_STATIC);
	if (result == SQLITE_OK)
		while ((result = sqlite.step(statement)) == SQLITE_ROW && add_row(statement, rows))
			continue;
	/* No row may be passed over: it could be the one that undoes an approval. */
	bool ok =
		result == SQLITE_DONE ||
		error_invalid(err, "cannot use review.db in Postern's state directory: %s",
			      result == SQLITE_ROW ? "a row cannot be read" : sqlite.errmsg(store->database));
	sqlite.finalize(statement);
	return ok;
}

void review_store_close(struct review_store *store)
{
	if (store->database)
		sqlite.close(MOVE(store->database));
}

static bool read_version(struct review_store *store, json_int_t *version, struct error *err)
{
	json_auto_t *rows = json_array();
	if (!run(store, "PRAGMA user_version", NULL, rows, err))
		return false;
	*version = json_integer_value(json_array_get(rows, 0));
	return error_check_version(err, "review.db in Postern's state directory", *version, VERSION);
}

/* Closing rolls back what a failure has left open. */
static bool end_writing(struct review_store *store, bool ok, struct error *err)
{
	ok = ok && run(store, "COMMIT", NULL, NULL, err);
	if (!ok)
		review_store_close(store);
	return ok;
}

static bool create_tables(struct review_store *store, struct error *err)
{
	return run(store, "CREATE TABLE suggestions (id TEXT, run TEXT, item TEXT, PRIMARY KEY (id, run))",
		   NULL, NULL, err) &&
	       run(store, "CREATE TABLE decisions (id TEXT PRIMARY KEY, is_automatic INTEGER, item TEXT)",
		   NULL, NULL, err) &&
	       run(store, SET_VERSION(VERSION), NULL, NULL, err);
}

/* Without `creates`, a database that is not there stays closed. */
static bool open_database(struct review_store *store, bool creates, struct error *err)
{
	if (store->database)
		return true;
	AUTO(freep) char *folder = file_state_path("", err);
	AUTO(freep) char *path = file_state_path("review.db", err);
	if (!folder || !path || (creates && !file_make_directories(folder, err)))
		return false;
	/* SQLite would let others read it. Closing a descriptor for it would drop this process's locks. */
	if ((creates ? mknod(path, S_IFREG | 0600, 0) : access(path, F_OK)) != 0 && errno != EEXIST)
		return (!creates && errno == ENOENT) || error_errno(err, "cannot open %s", path);
	if (!load_sqlite(err))
		return false;
	if (sqlite.open_v2(path, &store->database, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK &&
	    sqlite.busy_timeout(store->database, BUSY_MS) == SQLITE_OK)
		return true;
	error_invalid(err, "cannot open the database %s: %s", path, sqlite.errmsg(store->database));
	review_store_close(store);
	return false;
}

static bool begin_writing(struct review_store *store, struct error *err)
{
	json_int_t version;
	return open_database(store, true, err) && run(store, "BEGIN IMMEDIATE", NULL, NULL, err) &&
	       read_version(store, &version, err) && (version || create_tables(store, err));
}

static json_t *read_rows(struct review_store *store, const char *sql, struct error *err)
{
	json_auto_t *rows = json_array();
	json_int_t version = 0;
	return (rows || error_memory(err)) && open_database(store, false, err) &&
			       (!store->database || read_version(store, &version, err)) &&
			       (!version || run(store, sql, NULL, rows, err))
		       ? MOVE(rows)
		       : NULL;
}

json_t *review_store_suggestions(struct review_store *store, struct error *err)
{
	return read_rows(store, "SELECT item FROM suggestions ORDER BY rowid", err);
}

json_t *review_store_decisions(struct review_store *store, struct error *err)
{
	json_t *decisions = read_rows(store, "SELECT item FROM decisions ORDER BY id DESC", err);
	json_auto_t *undone = json_object();
	bool is_whole = true;
	JSON_EACH (decision, decisions)
		if (json_says(decision, "action", "undo"))
			is_whole &=
				json_object_set(undone, json_text_at(decision, "subject"), json_true()) == 0;
	JSON_EACH (decision, decisions)
		if (json_object_get(undone, json_text_at(decision, "id")))
			is_whole &= json_object_set(decision, "undone", json_true()) == 0;
	if (!is_whole && !error_memory(err))
		json_decref(MOVE(decisions));
	return decisions;
}

bool review_store_mark(struct review_store *store, json_int_t *mark, struct error *err)
{
	json_auto_t *rows = read_rows(store, "SELECT coalesce(max(rowid), 0) FROM decisions", err);
	*mark = json_integer_value(json_array_get(rows, 0));
	return rows;
}

json_t *review_store_verdict(const json_t *decisions, const char *suggestion)
{
	JSON_EACH (decision, decisions) {
		bool is_for_one_request =
			json_says(decision, "scope", "once") || (json_says(decision, "action", "reject") &&
								 !json_says(decision, "subject", suggestion));
		if (json_says(decision, "suggestion", suggestion) && !is_for_one_request &&
		    !json_says(decision, "action", "undo") && !json_object_get(decision, "undone"))
			return decision;
	}
	return NULL;
}

#define DECISION_ROW \
	"INTO decisions VALUES (json_extract(?1, '$.id'), json_extract(?1, '$.automatic') IS NOT NULL, ?1)"

/* The workload can cause suggestions and automatic decisions, so only those are ever dropped. */
static bool prune(struct review_store *store, struct error *err)
{
	return run(store,
		   "DELETE FROM suggestions WHERE rowid <= (SELECT rowid FROM suggestions ORDER BY rowid "
		   "DESC LIMIT 1 " OFFSET(KEPT_ROWS) ")",
		   NULL, NULL, err) &&
	       run(store,
		   "DELETE FROM decisions WHERE is_automatic AND id <= (SELECT id FROM decisions WHERE "
		   "is_automatic ORDER BY id DESC LIMIT 1 " OFFSET(KEPT_ROWS) ")",
		   NULL, NULL, err);
}

bool review_store_news(struct review_store *store, const json_t *news, struct error *err)
{
	json_auto_t *suggestions = json_array(), *decisions = json_array();
	JSON_EACH (item, json_object_get(news, "suggestions"))
		if (!json_says(item, "kind", "learned") &&
		    json_object_set(item, "run", json_object_get(news, "run")) == 0 &&
		    json_object_set(item, "sandbox", json_object_get(news, "sandbox")) == 0)
			json_array_append(suggestions, item);
	JSON_EACH (event, json_object_get(news, "events"))
		if (json_says(event, "event", "decision"))
			json_array_append(decisions, json_object_get(event, "item"));
	if (!json_array_size(suggestions) && !json_array_size(decisions))
		return true;
	bool ok = begin_writing(store, err);
	JSON_EACH (item, suggestions)
		ok = ok && run(store,
			       "REPLACE INTO suggestions VALUES (json_extract(?1, '$.id'), json_extract(?1, "
			       "'$.run'), ?1)",
			       item, NULL, err);
	/* The command that decided may have written a fuller account. */
	JSON_EACH (decision, decisions)
		ok = ok && run(store, "INSERT OR IGNORE " DECISION_ROW, decision, NULL, err);
	return end_writing(store, ok && prune(store, err), err);
}

bool review_store_decision(struct review_store *store, json_t *decision, const char *status,
			   struct error *err)
{
	json_auto_t *change = json_pack("[s s?]", json_text_at(decision, "suggestion"), status);
	return end_writing(
		store,
		begin_writing(store, err) && run(store, "REPLACE " DECISION_ROW, decision, NULL, err) &&
			(!status || run(store,
					"UPDATE suggestions SET item = json_set(item, '$.status', "
					"json_extract(?1, '$[1]')) WHERE id = json_extract(?1, '$[0]')",
					change, NULL, err)),
		err);
}
