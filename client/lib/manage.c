#include "client/lib/manage.h"

#include "client/lib/base/deadline.h"
#include "client/lib/exchange.h"

void order_carry_out(struct rpc *rpc, const struct manage_message *order) {
    kcache_client *client = NULL;
    rpc->type = MESSAGE_MANAGE;
    wire_encode(&rpc->payload, &manage_schema, order);
    if (rpc->payload.failed) /* half of it could choose more entries than all of it */
        rpc->error = error_no_memory();
    else if (kcache_connect(NULL, &client))
        rpc->error = error_copy(kcache_last_error());
    else
        exchange(client, rpc, 1, NO_DEADLINE);
    kcache_disconnect(client);
}
