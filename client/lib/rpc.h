#pragma once

#include "client/lib/client.h"
#include "proto/messages.h"

/* One request. When it is done, exactly one of the last three is set. */
struct rpc {
    enum message_type type;
    struct buffer payload;
    struct buffer pieces;      /* of struct piece: the in-memory headers that the payload names */
    const struct roots *roots; /* of its paths, or NULL. Such a request must be exchanged alone. */
    struct buffer notes, explanation;
    struct {
        uint64_t nvrtc_result, origin, compile_us;
        struct buffer outputs;
    } compile_error; /* as in the error_message, if that is repeatable */
    /* For a request that names its NVRTC. The socket is borrowed. An error ends the exchange. */
    kcache_error *(*take_lease)(struct rpc *rpc, const struct lease_message *lease, int socket);

    /* For a MANAGE. Returns 0 or -errno. */
    int (*take_progress)(struct rpc *rpc, struct span payload);

    kcache_module *module;
    char *text;
    kcache_error *error;
};

void rpc_free(struct rpc *rpc);

static inline bool rpc_is_done(const struct rpc *rpc) {
    return rpc->module || rpc->text || rpc->error;
}
