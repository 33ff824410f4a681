#include "review/why.h"

#include "audit/lineage_store.h"
#include "proxy/proxies.h"

json_t *why_find(const char *daemon, const char *log, const char *lineage_id, struct error *err)
{
	AUTO(lineage_shelf_free) struct lineage_shelf shelf = { 0 };
	json_t *lineage = lineage_shelf_find_beside(&shelf, log, slice_of_string(lineage_id), err);
	if (lineage)
		return lineage;
	json_auto_t *answer =
		proxies_ask_any(daemon, json_pack("{ssss}", "type", "why", "lineage", lineage_id));
	return json_incref(json_object_get(answer, "why"));
}
