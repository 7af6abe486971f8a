#include "client/lib/revalidation.h"

#include <errno.h>
#include <poll.h>

struct numbered_proof {
    uint64_t number;
    struct stamp_set *proof;
    bool is_known; /* so its offers are replies */
};

void revalidation_begin(struct revalidation *revalidation, kcache_client *client) {
    *revalidation = (struct revalidation){.client = client};
    files_begin(&revalidation->files, client->frozen);
}

static void forget_proofs(struct revalidation *revalidation) {
    for (size_t at = 0; at < revalidation->proofs.size; at += sizeof(struct numbered_proof))
        stamp_set_unref(((struct numbered_proof *)(revalidation->proofs.data + at))->proof);
    buffer_free(&revalidation->proofs);
}

void revalidation_end(struct revalidation *revalidation) {
    forget_proofs(revalidation);
    files_end(&revalidation->files);
}

static bool keep_proof(struct revalidation *revalidation,
                       const struct stamp_query_message *stamp_query, bool is_known) {
    if (!buffer_reserve(&revalidation->proofs, sizeof(struct numbered_proof)))
        return false;
    struct numbered_proof kept = {
        stamp_query->number,
        stamp_set_new(&revalidation->files, stamp_query->paths, stamp_query->stamps), is_known};
    buffer_append(&revalidation->proofs, span_of(&kept, sizeof kept));
    return true;
}

static struct numbered_proof find_proof(const struct revalidation *revalidation, uint64_t number) {
    const struct numbered_proof *all = (const struct numbered_proof *)revalidation->proofs.data;
    for (size_t i = revalidation->proofs.size / sizeof *all; i-- > 0;) {
        if (all[i].number == number)
            return all[i];
    }
    return (struct numbered_proof){0};
}

bool revalidation_accept_offer(const struct revalidation *revalidation,
                               const struct module_message *offer) {
    return find_proof(revalidation, offer->proof).is_known;
}

bool revalidation_suit(const struct revalidation *revalidation,
                       const struct connection *connection) {
    return !connection->has_sent_batch_header ||
           span_equal(buffer_span(&connection->workdir), buffer_span(&revalidation->files.workdir));
}

/* In this order, as the daemon writes to the socket before it silences the bell. */
static bool is_quiet(const struct connection *connection) {
    struct pollfd watches[] = {{connection->invalidation_fd, POLLIN, 0},
                               {connection->channel.socket, POLLIN, 0}};
    return channel_load(&connection->channel) == 0 && poll(watches, COUNT_OF(watches), 0) == 0;
}

void revalidation_report_hits(kcache_client *client, struct connection *connection) {
    SCOPED_BUFFER(records);
    if (client->module_cache && connection->invalidation_fd >= 0)
        module_cache_take_hits(client->module_cache, &records);
    if (records.size > 0 && !records.failed &&
        channel_queue(&connection->channel, MESSAGE_BATCH_HEADER, ASIDE_ID, &batch_header_schema,
                      &(struct batch_header_message){.repeats = buffer_span(&records)}, -1) == 0)
        channel_flush(&connection->channel); /* a failure comes again with the next request */
}

size_t revalidation_serve_repeats(struct revalidation *revalidation, struct connection *connection,
                                  struct rpc *rpcs, size_t count) {
    struct module_cache *module_cache = revalidation->client->module_cache;
    struct stamp_set *proven = NULL;
    size_t served = 0;
    bool has_polled = false, is_report_due = false;
    for (struct rpc *rpc = rpcs; module_cache && connection->epoch != 0 && rpc < rpcs + count;
         rpc++) {
        CLEANUP(cached_reply_release) struct cached_reply reply = {0};
        struct span request = buffer_span(&rpc->payload);
        if (rpc->type != MESSAGE_COMPILE || rpc_is_done(rpc) ||
            !module_cache_find(module_cache, request, buffer_span(&revalidation->files.workdir),
                               &reply) ||
            reply.epoch != connection->epoch)
            continue;
        if (!has_polled && !is_quiet(connection))
            break;
        has_polled = true;
        if (reply.proof && reply.proof != proven) {
            if (!stamp_set_holds(reply.proof, &revalidation->files))
                continue;
            stamp_set_unref(proven);
            proven = stamp_set_ref(reply.proof);
        }
        rpc->module = module_twin(reply.module, KCACHE_ORIGIN_MEMORY);
        if (!rpc->module)
            break;
        rpc->notes = buffer_take(&reply.notes);
        is_report_due |= module_cache_count_hit(module_cache, request);
        served++;
    }
    stamp_set_unref(proven);
    if (is_report_due)
        revalidation_report_hits(revalidation->client, connection);
    return served;
}

int revalidation_queue_batch_header(struct revalidation *revalidation,
                                    struct connection *connection, uint32_t first_id,
                                    size_t count) {
    struct batch_header_message batch_header = {.wants_invalidation_fd =
                                                    !connection->has_sent_batch_header &&
                                                    revalidation->client->module_cache,
                                                .first_id = first_id,
                                                .last_id = first_id + count - 1,
                                                .lends_for_pchs = revalidation->client->is_guest,
                                                .is_observer = revalidation->client->is_observer};
    forget_proofs(revalidation);
    if (connection->has_sent_batch_header && count == 1)
        return 0;
    if (!connection->has_sent_batch_header)
        buffer_append(&connection->workdir, buffer_span(&revalidation->files.workdir));
    connection->has_sent_batch_header = true;
    return connection->workdir.failed
               ? -ENOMEM
               : channel_queue(&connection->channel, MESSAGE_BATCH_HEADER, ASIDE_ID,
                               &batch_header_schema, &batch_header, -1);
}

void revalidation_take_aside(struct connection *connection, struct frame *frame) {
    if (frame->type == MESSAGE_REVOKE)
        connection->epoch = 0;
    else if (frame->type == MESSAGE_INVALIDATION_FD && connection->invalidation_fd < 0)
        connection->invalidation_fd = fd_above_standard(fd_take(&frame->fd));
}

int revalidation_take_stamp_query(struct revalidation *revalidation, struct connection *connection,
                                  const struct frame *frame) {
    SCOPED_BUFFER(stamps);
    SCOPED_BUFFER(frozen);
    struct stamp_query_message stamp_query;
    if (wire_decode(frame->payload, &stamp_query_schema, &stamp_query) < 0)
        return -EBADMSG;
    if (stamp_query.stamps.size > 0) {
        keep_proof(revalidation, &stamp_query, false);
        return 0;
    }
    files_stamp_query(&revalidation->files, stamp_query.paths, &stamps, &frozen);
    stamp_query.stamps = buffer_span(&stamps);
    struct stamps_message answer = {.are_known =
                                        stamps_are_known(stamp_query.stamps, stamp_query.known)};
    if (answer.are_known && frozen.size > 0) {
        answer.stamps = stamp_query.stamps;
        answer.frozen = buffer_span(&frozen);
    }
    if (stamps.failed || frozen.failed || !keep_proof(revalidation, &stamp_query, answer.are_known))
        return -ENOMEM;
    int result =
        channel_queue(&connection->channel, MESSAGE_STAMPS, frame->id, &stamps_schema, &answer, -1);
    if (result == 0) /* the call may end with an offer that has come already */
        channel_flush(&connection->channel);
    return result;
}

void revalidation_take_module(struct revalidation *revalidation, struct connection *connection,
                              struct rpc *rpc, const struct module_message *message) {
    struct module_cache *module_cache = revalidation->client->module_cache;
    struct stamp_set *proof = find_proof(revalidation, message->proof).proof;
    if (message->epoch == 0 || !module_cache || connection->invalidation_fd < 0 ||
        (message->proof && !proof) || rpc->notes.failed)
        return;
    connection->epoch = message->epoch;
    kcache_module *twin = module_twin(rpc->module, rpc->module->origin); /* which may be amended */
    if (!twin)
        return;
    module_cache_keep(module_cache, buffer_span(&rpc->payload),
                      buffer_span(&revalidation->files.workdir),
                      &(struct cached_reply){rpc->module, proof, message->epoch, rpc->notes});
    kcache_module_free(rpc->module);
    rpc->module = twin;
}
