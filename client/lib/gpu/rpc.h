/* Requests on a socket, one at a time: to the daemon for an executor, and to the executor. */
#pragma once

#include "client/lib/gpu/gpu.h"

struct question {
    uint16_t type;
    const struct schema *schema;
    const void *message;
    int fd; /* or -1 */
    bool expects_fd;
};

#define QUESTION(type, expects_fd, ...)                                                            \
    ((struct question){type, &resource_schema, &(struct resource_message){__VA_ARGS__}, -1,        \
                       expects_fd})

/* The reply lasts until the channel's next use. Its descriptor is guarded (fork_guard.h).
 * ERROR_HUNG_UP if the peer is gone. */
kcache_error *ask_on(const struct call *call, struct channel *channel, uint32_t id,
                     struct question question, struct frame *reply);

struct answer {
    struct resource_message message;
    int fd;
};

/* Asks the present executor. `answer` may be NULL. */
kcache_error *ask_once(struct call *call, struct question question, struct answer *answer);

/* Asks the next executor too, if this one leaves and nothing is lost by that. */
kcache_error *ask(struct call *call, struct question question, struct answer *answer);

/* Gives something up. An executor that does not hear it has dropped everything anyway. */
void tell(struct call *call, struct question question);
