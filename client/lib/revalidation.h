/*
 * All that one exchange does to spare round trips and looks at files: repeats, the PREFACE,
 * surveys. Functions that return int give 0 or -errno, as the channel's do.
 */
#pragma once

#include "client/lib/module_cache.h"
#include "client/lib/rpc.h"

/* The id of frames that belong to no request. An older daemon's errors for them come with it too.
 */
#define ASIDE_ID UINT32_MAX

struct revalidation {
    kcache_client *client;
    struct files files;
    struct buffer proofs; /* those of this connection's surveys, each with its number */
};

void revalidation_begin(struct revalidation *revalidation, kcache_client *client);
void revalidation_end(struct revalidation *revalidation);

/* Whether what the daemon knows of this connection's frozen paths still applies. */
bool revalidation_suit(const struct revalidation *revalidation,
                       const struct connection *connection);

/* Gives modules to those errands that are repeats, and counts them. */
size_t revalidation_serve_repeats(struct revalidation *revalidation, struct connection *connection,
                                  struct rpc *rpcs, size_t count);

/* Before the errands with these ids are sent. */
int revalidation_queue_batch_header(struct revalidation *revalidation,
                                    struct connection *connection, uint32_t first_id, size_t count);

/* May keep the frame's descriptor. */
void revalidation_take_aside(struct connection *connection, struct frame *frame);
int revalidation_take_stamp_query(struct revalidation *revalidation, struct connection *connection,
                                  const struct frame *frame);
/* The errand has just got its module, from this message. */
void revalidation_take_module(struct revalidation *revalidation, struct connection *connection,
                              struct rpc *rpc, const struct module_message *message);

/* Tells the daemon of the hits that it has not seen, without waiting. */
void revalidation_report_hits(kcache_client *client, struct connection *connection);
/* Whether an OFFER is the reply to its request. */
bool revalidation_accept_offer(const struct revalidation *revalidation,
                               const struct module_message *offer);
