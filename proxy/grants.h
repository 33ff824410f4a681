/* Credentials that a shared proxy holds, and lends to some of its users. The settings list them under
 * "credentials", as {NAME: {"users": [ID...], "groups": [ID...], "profile": TEXT, "order": ORDER}}, where the
 * order has that one provider and no value. */
#pragma once

#include "proxy/lease.h"

/* For wallet_consider_offers: those that are granted to this peer, and no word of the others. */
json_t *grants_offered(const struct peer *peer);

/* Adds those that the launcher's order asks for, under "granted", to its "credentials". */
MUST_CHECK bool grants_take(struct lease *lease, json_t *order, struct error *err);

/* What to ask the next proxy for, so that the placeholders stay the same although a value has changed. */
json_t *grants_shapes(const struct lease *lease);

/* Under new settings: withdraws each that is no longer granted, or has been bound anew. */
void grants_review(struct lease *lease);

/* Gives the porter's answer to every sandbox that has the credential. */
void grants_share_out(struct server *server, json_t *answer);
