#include <inttypes.h>

#include "daemon/remote/remote.h"
#include "daemon/remote/seal.h"

/* Each large entry keeps a descriptor too. */
enum { MOST_WAITING_BYTES = 256 << 20, MOST_WAITING = 1024 };

/* No miss waits for an upload, so it may take longer than a query. */
enum { PATIENCE_FACTOR = 10, MOST_TRIES = 2 };

struct upload {
    struct list node;
    struct task task;
    struct uploads *uploads;
    struct entry *entry;
    size_t place_count;
    struct lease *lease;
    unsigned tries;

    enum { UPLOADED, TOO_LARGE, REFUSED, CUT_OFF } outcome;
    struct buffer refusal;
    size_t sent_bytes;
};

static size_t cost_of(const struct entry *entry) {
    return entry->request.size + entry->manifest.size + entry->body.size;
}

/* Returns the first error, if there is one. `redis->problem` tells if there was no answer. */
static struct reply push(struct redis *redis, struct span key, struct span value, bool replaces) {
    SCOPED_BUFFER(last);
    SCOPED_BUFFER(expiry);
    const struct remote_config *config = redis->config;
    buffer_printf(&last, "%d", MOST_REMOTE_ENTRIES - 1);
    buffer_printf(&expiry, "%" PRIu64, config->expiry_s);
    REDIS_ADD(redis, span_text("MULTI"));
    if (replaces)
        REDIS_ADD(redis, span_text("DEL"), key);
    REDIS_ADD(redis, span_text("LPUSH"), key, value);
    REDIS_ADD(redis, span_text("LTRIM"), key, span_text("0"), must_span(&last));
    if (config->expiry_s > 0)
        REDIS_ADD(redis, span_text("EXPIRE"), key, must_span(&expiry));
    size_t end = REDIS_ADD(redis, span_text("EXEC"));
    struct reply reply = {0};
    if (!redis_run(redis, config->timeout_ms * PATIENCE_FACTOR))
        return reply;
    for (size_t i = 0; i <= end && reply.kind != REPLY_ERROR; i++)
        reply = redis_reply(redis, i);
    return reply.count > 0 ? reply_item(reply, 0) : reply;
}

static void send_upload(struct task *task) {
    SCOPED_BUFFER(key);
    SCOPED_BUFFER(value);
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    struct redis *redis = &upload->uploads->redis;
    struct job_message job;
    wire_decode(upload->entry->request, &job_schema, &job);
    struct digest name = seal_name(redis->config, &job, upload->place_count);
    upload->outcome = TOO_LARGE;
    if (!seal_entry(redis->config, &name, upload->entry, upload->place_count, &value))
        return;
    seal_key(redis->config, &name, KEY_OF_ENTRIES, &key);
    struct reply reply = push(redis, buffer_span(&key), buffer_span(&value), false);
    if (reply_has_wrong_type(reply))
        reply = push(redis, buffer_span(&key), buffer_span(&value), true);
    if (reply.kind == REPLY_ERROR)
        reply_explain(reply, &upload->refusal);
    upload->outcome = redis->problem.size > 0     ? CUT_OFF
                      : reply.kind == REPLY_ERROR ? REFUSED
                                                  : UPLOADED;
    upload->sent_bytes = value.size;
}

static void end(struct upload *upload, bool is_uploaded) {
    struct uploads *uploads = upload->uploads;
    struct remote_counts *counts = &uploads->remote->counts;
    ++*(is_uploaded ? &counts->uploads : &counts->failed_uploads);
    counts->uploaded_bytes += is_uploaded ? upload->sent_bytes : 0;
    uploads->count--;
    uploads->bytes -= cost_of(upload->entry);
    lease_release(upload->lease, !is_uploaded);
    entry_unref(upload->entry);
    buffer_free(&upload->refusal);
    free(upload);
}

static void finish_upload(struct task *task) {
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    struct uploads *uploads = upload->uploads;
    struct remote *remote = uploads->remote;
    uploads->is_at_work = false;
    if (upload->outcome == CUT_OFF && !remote->is_stopping) {
        remote_note_failure(remote, buffer_span(&uploads->redis.problem));
        if (++upload->tries < MOST_TRIES) {
            list_append(&uploads->waiting, &upload->node);
            return;
        }
    }
    if (upload->outcome == UPLOADED || upload->outcome == REFUSED)
        remote_note_write(remote, buffer_span(&upload->refusal));
    end(upload, upload->outcome == UPLOADED);
    uploads_resume(uploads);
}

void uploads_resume(struct uploads *uploads) {
    bool may_send = !uploads->is_at_work && uploads->remote->state != REMOTE_DOWN;
    struct list *item = may_send ? list_pop(&uploads->waiting) : NULL;
    if (!item)
        return;
    uploads->is_at_work = true;
    lane_submit(&uploads->lane, &CONTAINER_OF(item, struct upload, node)->task, send_upload,
                finish_upload);
}

void uploads_add(struct uploads *uploads, struct entry *entry, size_t place_count,
                 struct lease *lease) {
    struct upload *upload = must_alloc(sizeof *upload);
    *upload = (struct upload){
        .uploads = uploads, .entry = entry_ref(entry), .place_count = place_count, .lease = lease};
    uploads->count++;
    uploads->bytes += cost_of(entry);
    if (uploads->count > MOST_WAITING || uploads->bytes > MOST_WAITING_BYTES) {
        end(upload, false);
        return;
    }
    list_append(&uploads->waiting, &upload->node);
    uploads_resume(uploads);
}

void uploads_init(struct uploads *uploads, struct remote *remote) {
    *uploads = (struct uploads){
        .remote = remote, .redis = {.config = remote->config, .is_stopping = &remote->is_stopping}};
    lane_init(&uploads->lane);
    list_init(&uploads->waiting);
}

void uploads_stop(struct uploads *uploads) {
    for (struct list *item; (item = list_pop(&uploads->waiting));)
        end(CONTAINER_OF(item, struct upload, node), false);
}
