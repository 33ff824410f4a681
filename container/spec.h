/* An OCI runtime configuration, or its `process`, as JSON that is being amended.
 * Running out of memory sets `failed`: make many changes, and spec_save checks once. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "conf/json.h"

#define SPEC_MAX_SIZE (16 * MIB)

struct spec {
	json_t *json;
	bool failed;
};

/* Both keep 64-bit unsigned numbers, which jansson lacks: read them with spec_number. */
MUST_CHECK bool spec_parse(struct spec *spec, struct slice text, struct error *err);
MUST_CHECK bool spec_write(const struct spec *spec, struct buffer *out, struct error *err);

MUST_CHECK bool spec_load(struct spec *spec, const char *path, struct error *err);
MUST_CHECK bool spec_save(const struct spec *spec, const char *path, struct error *err);
void spec_free(struct spec *spec);

uint64_t spec_number(const json_t *value);
json_t *spec_new_number(uint64_t value);

/* The member, which is made if it is missing or null. */
json_t *spec_object(struct spec *spec, json_t *parent, const char *key);
json_t *spec_array(struct spec *spec, json_t *parent, const char *key);

/* These take `value`. */
void spec_set(struct spec *spec, json_t *object, const char *key, json_t *value);
void spec_append(struct spec *spec, json_t *array, json_t *value);

bool spec_lists(const json_t *strings, const char *text);

/* NULL if the process has no such variable. */
const char *spec_variable(const json_t *process, const char *name);

/* With no `value`, removes it. */
void spec_set_variable(struct spec *spec, json_t *process, const char *name, const char *value);

/* An element of `mounts`. */
json_t *spec_new_bind(const char *source, const char *destination, bool is_writable);
bool spec_is_bind(const json_t *mount);
bool spec_is_writable(const json_t *mount);
