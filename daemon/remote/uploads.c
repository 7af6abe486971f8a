#include <inttypes.h>

#include "daemon/remote/encryption.h"
#include "daemon/remote/remote.h"

/* Each large entry keeps a descriptor too. */
enum { MOST_WAITING_BYTES = 256 << 20, MOST_WAITING = 1024 };

/* No miss waits for an upload, so it may take longer than a query. */
enum { PATIENCE_FACTOR = 10, MOST_TRIES = 2 };

struct upload {
    struct list node;
    struct task task;
    struct uploads *uploads;
    struct entry *entry;
    size_t toolkit_dir_count;
    struct lease *lease;
    bool replaces_all;
    unsigned tries;

    enum { UPLOADED, TOO_LARGE, REFUSED, CUT_OFF } outcome;
    struct buffer refusal;
    size_t sent_bytes;
};

static size_t cost_of(const struct entry *entry) {
    return entry->request.size + entry->manifest.size + entry->body.size;
}

/* Its arguments: the value, its tag, the last index to keep, the expiry, and whether to drop the
 * rest. */
static const char push_script[] =
    "if ARGV[5] ~= '' then redis.call('DEL', KEYS[1]) end "
    "local pushed = redis.pcall('LPUSH', KEYS[1], ARGV[1]) "
    "if type(pushed) == 'table' then "
    "  if not string.find(pushed.err, 'WRONGTYPE', 1, true) then return pushed end "
    "  redis.call('DEL', KEYS[1]) redis.call('LPUSH', KEYS[1], ARGV[1]) end "
    "for _, older in ipairs(redis.call('LRANGE', KEYS[1], 1, -1)) do "
    "  if string.sub(older, 1, #ARGV[2]) == ARGV[2] then redis.call('LREM', KEYS[1], -1, older) "
    "end end "
    "redis.call('LTRIM', KEYS[1], 0, ARGV[3]) "
    "if ARGV[4] ~= '0' then redis.call('EXPIRE', KEYS[1], ARGV[4]) "
    "else redis.pcall('PERSIST', KEYS[1]) end return 1";

/* False if there was no answer. */
static bool push(struct redis *redis, struct span key, struct span value, bool replaces_all) {
    SCOPED_BUFFER(last);
    SCOPED_BUFFER(expiry);
    buffer_printf(&last, "%d", MOST_REMOTE_ENTRIES - 1);
    buffer_printf(&expiry, "%" PRIu64, redis->config->expiry_s);
    REDIS_ADD(redis, span_text("EVAL"), span_text(push_script), span_text("1"), key, value,
              span_of(value.data, VALUE_TAG_BYTES), must_span(&last), must_span(&expiry),
              span_text(replaces_all ? "1" : ""));
    return redis_run(redis, redis->config->timeout_ms * PATIENCE_FACTOR);
}

static void send_upload(struct task *task) {
    SCOPED_BUFFER(key);
    SCOPED_BUFFER(value);
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    struct redis *redis = &upload->uploads->redis;
    struct digest name =
        seal_name(redis->config, upload->entry->request, upload->toolkit_dir_count);
    upload->outcome = TOO_LARGE;
    if (!seal_entry(redis->config, &name, upload->entry, upload->toolkit_dir_count, &value))
        return;
    seal_key(redis->config, &name, KEY_OF_ENTRIES, &key);
    upload->outcome = CUT_OFF;
    if (!push(redis, buffer_span(&key), buffer_span(&value), upload->replaces_all))
        return;
    upload->outcome = redis_reply(redis, 0).kind == REPLY_ERROR ? REFUSED : UPLOADED;
    if (upload->outcome == REFUSED)
        reply_explain(redis_reply(redis, 0), &upload->refusal);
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
    work_queue_submit(&uploads->work_queue, &CONTAINER_OF(item, struct upload, node)->task,
                      send_upload, finish_upload);
}

void uploads_add(struct uploads *uploads, struct entry *entry, size_t toolkit_dir_count,
                 struct lease *lease, bool replaces_all) {
    struct upload *upload = must_alloc(sizeof *upload);
    *upload = (struct upload){.uploads = uploads,
                              .entry = entry_ref(entry),
                              .toolkit_dir_count = toolkit_dir_count,
                              .lease = lease,
                              .replaces_all = replaces_all};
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
    work_queue_init(&uploads->work_queue);
    list_init(&uploads->waiting);
}

void uploads_stop(struct uploads *uploads) {
    for (struct list *item; (item = list_pop(&uploads->waiting));)
        end(CONTAINER_OF(item, struct upload, node), false);
}
