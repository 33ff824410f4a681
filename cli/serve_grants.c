#include "cli/serve_grants.h"

#include "credstore/channel.h"
#include "credstore/order.h"
#include "credstore/secret.h"
#include "credstore/store.h"
#include "policy/bundle.h"
#include "proxy/control.h"

#include <stdio.h>
#include <sys/socket.h>

/* The cause may name the proxy's files or quote a command's output, so only its operator is told. */
#define UNAVAILABLE "the proxy cannot fetch it; its operator can see why"

bool serve_grants_gather(struct wallet *wallet, struct policy_bundle *bundle, struct error *err)
{
	static char variable[SECRET_MAX_SIZE]; /* it becomes part of the environment */
	const char *passphrase = getenv(STORE_PASSPHRASE_VARIABLE);
	AUTO(buffer_free) struct buffer kept = buffer_for_secrets(sizeof variable);
	if (passphrase)
		buffer_printf(&kept, STORE_PASSPHRASE_VARIABLE "=%s", passphrase);
	bool is_gathered = wallet_gather(wallet, bundle, err);
	if (buffer_len(&kept) && slice_to_string(buffer_slice(&kept), variable, sizeof variable))
		putenv(variable);
	return is_gathered;
}

static bool open_lender(struct serve_lender *lender, json_t *grant, struct error *err)
{
	AUTO(policy_bundle_freep) struct policy_bundle *bundle = policy_bundle_new();
	json_t *order;
	if (!bundle || !(lender->wallet = wallet_new()))
		return error_memory(err);
	wallet_replace_store(lender->wallet, json_object_get(grant, "entries"));
	if (!wallet_add_provider(lender->wallet, lender->name, err) ||
	    !serve_grants_gather(lender->wallet, bundle, err))
		return false;
	if (wallet_broker_socket(lender->wallet) < 0)
		return error_invalid(err, "it is not in the store; add it with `postern secret add`");
	if (!wallet_export(lender->wallet, &order, err))
		return false;
	if (json_object_set_new(grant, "order", order) != 0 ||
	    json_object_set_new(grant, "profile",
				json_string(wallet_profile(lender->wallet, lender->name))) != 0)
		return error_memory(err);
	lender->provider = order_find_provider(order, lender->name);
	return json_array_size(json_object_get(lender->provider, "bindings")) ||
	       error_invalid(err, "it is bound to no host; store it with --host or --profile");
}

bool serve_grants_open(struct serve_grants *grants, json_t *credentials, struct error *err)
{
	const char *name;
	json_t *grant;
	*grants = (struct serve_grants){ json_incref(credentials),
					 calloc(json_object_size(credentials) + 1, sizeof *grants->lenders),
					 0 };
	if (!grants->lenders)
		return error_memory(err);
	json_object_foreach (credentials, name, grant) {
		struct serve_lender *lender = &grants->lenders[grants->count++];
		lender->name = name;
		if (!open_lender(lender, grant, err))
			return error_prefix(err, "the credential %s", name);
	}
	return true;
}

void serve_grants_free(struct serve_grants *grants)
{
	while (grants->count)
		wallet_free(grants->lenders[--grants->count].wallet);
	free(MOVE(grants->lenders));
	json_decref(MOVE(grants->credentials));
}

static void pass_on(json_t *answer, int proxy)
{
	struct error err;
	if (!control_send(proxy, json_pack("{ss sO}", "type", "values", "answer", answer), NULL, &err))
		report("%s", err.cause);
}

/* No request may wait for an answer that will not come. */
static void answer_with_failure(const struct serve_lender *lender, int proxy)
{
	json_auto_t *fields = json_object();
	size_t index;
	const json_t *credential;
	json_array_foreach (json_object_get(lender->provider, "credentials"), index, credential)
		json_object_set_new(fields, json_text_at(credential, "field"),
				    json_pack("{ss}", "error", UNAVAILABLE));
	json_auto_t *answer =
		json_pack("{ss ss sO}", "provider", lender->name, "want", "fresh", "fields", fields);
	pass_on(answer, proxy);
}

void serve_grants_ask(const struct serve_grants *grants, int requests, int proxy)
{
	AUTO(secret_json_freep) json_t *request = channel_receive(requests, MSG_DONTWAIT);
	for (const struct serve_lender *lender = grants->lenders; lender < grants->lenders + grants->count;
	     lender++)
		if (strcmp(lender->name, json_text_at(request, "provider")) == 0 &&
		    !(lender->wallet &&
		      channel_send(wallet_broker_socket(lender->wallet), json_incref(request), MSG_DONTWAIT)))
			answer_with_failure(lender, proxy);
}

void serve_grants_answer(struct serve_lender *lender, int proxy)
{
	AUTO(secret_json_freep) json_t *answer = channel_receive(wallet_broker_socket(lender->wallet), 0);
	if (!answer) {
		report("the process that fetches the credential %s is lost; SIGHUP starts another",
		       lender->name);
		wallet_free(MOVE(lender->wallet));
		answer_with_failure(lender, proxy);
		return;
	}
	const char *name;
	json_t *field;
	json_object_foreach (json_object_get(answer, "fields"), name, field) {
		if (!json_object_get(field, "error"))
			continue;
		report("the credential %s is unavailable: %s", lender->name, json_text_at(field, "error"));
		json_object_set_new(field, "error", json_string(UNAVAILABLE));
	}
	pass_on(answer, proxy);
}
