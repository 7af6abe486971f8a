/*
 * All that one exchange does to spare round trips and looks at files: repeats, the PREFACE,
 * surveys. Functions that return int give 0 or -errno, as the channel's do.
 */
#pragma once

#include "client/lib/errand.h"
#include "client/lib/memo.h"

/* The id of frames that belong to no request. An older daemon's errors for them come with it too.
 */
#define ASIDE_ID UINT32_MAX

struct shortcuts {
    kcache_client *client;
    struct files files;
    struct buffer proofs; /* those of this connection's surveys, each with its number */
};

void shortcuts_begin(struct shortcuts *shortcuts, kcache_client *client, size_t errand_count);
void shortcuts_end(struct shortcuts *shortcuts);

/* Whether what the daemon knows of this connection's frozen paths still applies. */
bool shortcuts_suit(const struct shortcuts *shortcuts, const struct connection *connection);

/* Gives modules to those errands that are repeats, and counts them. */
size_t shortcuts_serve_repeats(struct shortcuts *shortcuts, struct connection *connection,
                               struct errand *errands, size_t count);

/* Before the errands with these ids are sent. */
int shortcuts_queue_preface(struct shortcuts *shortcuts, struct connection *connection,
                            uint32_t first_id, size_t count);

/* May keep the frame's descriptor. */
void shortcuts_take_aside(struct connection *connection, struct frame *frame);
int shortcuts_take_survey(struct shortcuts *shortcuts, struct connection *connection,
                          const struct frame *frame);
/* The errand has just got its module, from this message. */
void shortcuts_take_module(struct shortcuts *shortcuts, struct connection *connection,
                           struct errand *errand, const struct module_message *message);

/* Tells the daemon of the hits that it has not seen, without waiting. */
void shortcuts_report_hits(kcache_client *client, struct connection *connection);
/* Whether an OFFER is the reply to its request. */
bool shortcuts_accept_offer(const struct shortcuts *shortcuts, const struct module_message *offer);
