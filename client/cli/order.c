#include "client/cli/order.h"

#include "client/lib/deadline.h"
#include "client/lib/exchange.h"

void order_carry_out(struct errand *errand, const struct manage_message *order) {
    kcache_client *client = NULL;
    errand->type = MESSAGE_MANAGE;
    wire_encode(&errand->payload, &manage_schema, order);
    if (errand->payload.failed) /* half of it could choose more entries than all of it */
        errand->error = error_no_memory();
    else if (kcache_connect(NULL, &client))
        errand->error = error_copy(kcache_last_error());
    else
        exchange(client, errand, 1, NO_DEADLINE);
    kcache_disconnect(client);
}
