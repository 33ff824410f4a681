/* Reads git's configuration files, well enough to see what they set. */
#pragma once

#include "common/slice.h"

struct git_setting {
	struct slice section, name, value; /* a subsection is left out; quotes around a value are dropped */
};

typedef void git_config_visitor(void *context, const struct git_setting *setting);

/* Returns false if settings may have been missed or misread: the file has a continued line, or it exists but
 * is no regular file, is too large or cannot be read. */
bool git_config_read(const char *path, git_config_visitor *visit, void *context);

/* `key` is SECTION.NAME, or SECTION.* for every name. */
bool git_setting_is(const struct git_setting *setting, const char *key);
