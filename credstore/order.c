#include "credstore/order.h"

#include "conf/json.h"
#include "credstore/binding.h"
#include "credstore/keyring.h"

json_t *order_new(void)
{
	return json_pack("{s[] s{}}", "providers", "environment");
}

json_t *order_find_provider(const json_t *order, const char *name)
{
	size_t i;
	json_t *provider;
	json_array_foreach (json_object_get(order, "providers"), i, provider)
		if (slice_equal(json_member(provider, "name"), slice_of_string(name)))
			return provider;
	return NULL;
}

static json_t *append(json_t *object, const char *key, json_t *item, struct error *err)
{
	if (json_array_append_new(json_object_get(object, key), item) == 0)
		return item;
	error_memory(err);
	return NULL;
}

json_t *order_add_provider(json_t *order, const char *name, struct error *err)
{
	if (order_find_provider(order, name))
		error_invalid(err, "%s is attached twice", name);
	else if (json_array_size(json_object_get(order, "providers")) == KEYRING_MAX_PROVIDERS)
		error_limit(err, "a sandbox takes at most %d secrets and providers", KEYRING_MAX_PROVIDERS);
	else
		return append(order, "providers",
			      json_pack("{ss s[] s[] s[] s[] s[] s[] s[] s[]}", "name", name, "bindings",
					"token_urls", "programs", "headers", "query_params", "form_fields",
					"path_prefixes", "credentials"),
			      err);
	return NULL;
}

static bool append_text(json_t *object, const char *key, struct slice text, struct error *err)
{
	return !text.len || append(object, key, json_of_slice(text), err);
}

static bool append_texts(json_t *object, const char *key, struct conf_list texts, struct error *err)
{
	CONF_EACH (const struct slice, text, texts)
		if (!append_text(object, key, *text, err))
			return false;
	return true;
}

static struct slice text_at(const struct conf_node *mapping, const char *key)
{
	const struct conf_node *value = conf_find(mapping, key);
	return value ? value->text : SLICE_EMPTY;
}

/* The policy has checked the endpoint. One without a host binds nothing. */
static bool bind_to_endpoint(json_t *provider, const struct conf_node *endpoint, struct error *err)
{
	const struct conf_node *list = conf_find(endpoint, "ports"), *single = conf_find(endpoint, "port");
	bool has_list = list && list->count;
	const struct conf_node *const *ports = has_list ? list->items : &single;
	struct slice host = text_at(endpoint, "host");
	for (size_t i = 0; host.len && i < (has_list ? list->count : single != NULL); i++) {
		uint64_t port;
		if (!slice_to_uint(ports[i]->text, UINT16_MAX, &port))
			return conf_error(err, ports[i], "write the port in decimal");
		if (!binding_append(json_object_get(provider, "bindings"), host, (int64_t)port,
				    text_at(endpoint, "path"), err))
			return false;
	}
	return true;
}

/* A sandbox cannot reach a token endpoint on the host's loopback, which is the only place for plain HTTP. */
static bool add_token_url(json_t *provider, struct slice url, struct error *err)
{
	struct slice without_query;
	slice_cut(&url, '?', &without_query);
	return !without_query.len || slice_starts_with(without_query, SLICE("http://")) ||
	       binding_parse(without_query, json_object_get(provider, "token_urls"), err);
}

/* Several profiles can add to one variable, such as git's list of settings. */
static bool add_variable(json_t *environment, const char *name, struct slice value, struct error *err)
{
	const char *earlier = json_string_value(json_object_get(environment, name));
	if (earlier && slice_equal(slice_of_string(earlier), value))
		return true;
	json_t *joined =
		json_sprintf("%s%s%.*s", earlier ? earlier : "", earlier ? " " : "", SLICE_ARGS(value));
	return json_object_set_new(environment, name, joined) == 0 || error_memory(err);
}

bool order_bind_to_profile(json_t *order, json_t *provider, const struct profile *profile, struct error *err)
{
	for (size_t i = 0; profile->endpoints && i < profile->endpoints->count; i++)
		if (!bind_to_endpoint(provider, profile->endpoints->items[i], err))
			return false;
	CONF_EACH (const struct slice, url, profile->token_urls)
		if (!add_token_url(provider, *url, err))
			return false;
	CONF_EACH (const struct profile_credential, credential, profile->credentials)
		if (credential->refresh.strategy != PROFILE_ASSUME_ROLE &&
		    !add_token_url(provider, credential->refresh.token_url, err))
			return false;
	const struct slice *values = profile->environment.items;
	for (size_t i = 0; i < profile->environment.count; i++)
		if (!add_variable(json_object_get(order, "environment"),
				  (const char *)profile->environment.keys[i]->text.at, values[i], err))
			return false;
	return true;
}

static bool check_variable_is_free(const json_t *order, struct slice variable, struct error *err)
{
	size_t i, j, k;
	const json_t *provider, *credential, *taken;
	json_array_foreach (json_object_get(order, "providers"), i, provider)
		json_array_foreach (json_object_get(provider, "credentials"), j, credential)
			json_array_foreach (json_object_get(credential, "variables"), k, taken)
				if (slice_equal(json_slice(taken), variable))
					return error_invalid(err,
							     "the variable %.*s is already given by %.*s",
							     SLICE_ARGS(variable),
							     SLICE_ARGS(json_member(provider, "name")));
	return true;
}

json_t *order_add_credential(const json_t *order, json_t *provider,
			     const struct profile_credential *credential, struct placeholder_shape shape,
			     struct error *err)
{
	size_t prefix_len = 0;
	slice_find(credential->path_template, SLICE("{credential}"), &prefix_len);
	CONF_EACH (const struct slice, variable, credential->env_vars)
		if (!check_variable_is_free(order, *variable, err))
			return NULL;
	json_t *added = append(
		provider, "credentials",
		json_pack("{so s[] so sI}", "field", json_of_slice(credential->name), "variables", "prefix",
			  json_of_slice(shape.prefix.len ? shape.prefix : credential->placeholder_prefix),
			  "length", (json_int_t)shape.length),
		err);
	bool is_added = added && append_texts(added, "variables", credential->env_vars, err) &&
			append_text(provider, "headers", credential->header_name, err) &&
			append_text(provider, "query_params", credential->query_param, err) &&
			append_texts(provider, "form_fields", credential->form_fields, err) &&
			append_text(provider, "path_prefixes",
				    slice_first(credential->path_template, prefix_len), err);
	return is_added ? added : NULL;
}

static bool merge_provider(json_t *order, const json_t *provider, struct error *err)
{
	size_t i, j;
	const json_t *credential, *variable;
	json_array_foreach (json_object_get(provider, "credentials"), i, credential)
		json_array_foreach (json_object_get(credential, "variables"), j, variable)
			if (!check_variable_is_free(order, json_slice(variable), err))
				return false;
	json_t *added = order_add_provider(order, json_string_value(json_object_get(provider, "name")), err);
	return added && (json_object_update_new(added, json_deep_copy(provider)) == 0 || error_memory(err));
}

bool order_merge(json_t *order, const json_t *other, struct error *err)
{
	size_t i;
	const char *name;
	json_t *item;
	json_array_foreach (json_object_get(other, "providers"), i, item)
		if (!merge_provider(order, item, err))
			return false;
	json_object_foreach (json_object_get(other, "environment"), name, item)
		if (!add_variable(json_object_get(order, "environment"), name, json_slice(item), err))
			return false;
	return true;
}
