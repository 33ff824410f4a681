#include "credstore/secret.h"

#include "common/text.h"

#include <ctype.h>

bool secret_settle(struct slice *secret, const char *origin, struct error *err)
{
	slice_skip(secret, SLICE("\xEF\xBB\xBF"));
	while (secret->len && isspace(secret->at[0]))
		*secret = slice_after(*secret, 1);
	while (secret->len && isspace(secret->at[secret->len - 1]))
		secret->len--;
	if (!secret->len)
		return error_invalid(err, "%s is empty", origin);
	if (secret->len > SECRET_MAX_SIZE)
		return error_limit(err, "%s is larger than the limit of %zu bytes", origin, SECRET_MAX_SIZE);
	return (text_is_utf8(*secret) && !slice_has_byte(*secret, '\0')) ||
	       error_invalid(err, "%s is not UTF-8 text", origin);
}

bool secret_is_variable_name(struct slice name)
{
	for (size_t i = 0; i < name.len; i++)
		if (!isalnum(name.at[i]) && name.at[i] != '_')
			return false;
	return name.len && !isdigit(name.at[0]);
}

void secret_wipe_variable(const char *name)
{
	for (char **setting = environ; setting && *setting; setting++) {
		struct slice value = slice_of_string(*setting);
		if (slice_skip(&value, slice_of_string(name)) && slice_skip(&value, SLICE("=")) && value.len)
			explicit_bzero((void *)value.at, value.len);
	}
	unsetenv(name);
}
