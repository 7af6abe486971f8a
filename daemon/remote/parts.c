#include "daemon/remote/parts.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/base/compression.h"
#include "daemon/kinds/table.h"
#include "daemon/remote/encryption.h"
#include "util/text.h"

enum { PART_BYTES = 1 << 20 };

/* A transfer spares a compile, or no miss waits for it, so it may take this many time-outs. */
enum { TRANSFER_TIMEOUT_FACTOR = 10 };

bool parts_are_needed(const struct entry *entry) {
    return entry->body.size > PART_BYTES && job_kind_of(entry->request)->is_callers;
}

/* The key is also the cipher's additional data, so no part can be passed off as another. */
static struct span format_part_key(const struct remote_config *config, const struct digest *name,
                                   const struct parts_pointer *pointer, size_t offset,
                                   struct buffer *key) {
    remote_config_format_key(config, name, ":part:", key);
    text_append_hex(key, pointer->tag);
    buffer_printf(key, ":%zu", offset / PART_BYTES);
    return must_span(key);
}

static struct span format_expiry(const struct remote_config *config, struct buffer *expiry) {
    buffer_printf(expiry, "%" PRIu64, config->expiry_s);
    return must_span(expiry);
}

enum transfer_outcome transfer_run(struct redis *redis) {
    if (!redis_run(redis, redis->config->timeout_ms * TRANSFER_TIMEOUT_FACTOR))
        return TRANSFER_UNANSWERED;
    if (redis_reply(redis, 0).kind != REPLY_ERROR)
        return TRANSFER_DONE;
    reply_explain(redis_reply(redis, 0), &redis->problem);
    return TRANSFER_REFUSED;
}

static enum transfer_outcome upload_part(struct redis *redis, struct span key, struct span part,
                                         size_t *sent_bytes) {
    SCOPED_BUFFER(packed);
    SCOPED_BUFFER(value);
    SCOPED_BUFFER(expiry);
    const struct remote_config *config = redis->config;
    if (!compress_bytes(part, &packed) || !encrypt_bytes(config, key, buffer_span(&packed), &value))
        return TRANSFER_TOO_LARGE;
    const struct span words[] = {span_text("SET"), key, buffer_span(&value), span_text("EX"),
                                 format_expiry(config, &expiry)};
    redis_add(redis, words, COUNT_OF(words) - (config->expiry_s > 0 ? 0 : 2));
    *sent_bytes += value.size;
    return transfer_run(redis);
}

enum transfer_outcome parts_upload(struct redis *redis, const struct digest *name,
                                   struct span outputs, struct buffer *encoded,
                                   size_t *sent_bytes) {
    struct value_tag tag = value_tag_of(redis->config, outputs);
    struct parts_pointer pointer = {BYTES_OF(tag), outputs.size};
    enum transfer_outcome outcome = TRANSFER_DONE;
    for (size_t at = 0; at < outputs.size && outcome == TRANSFER_DONE; at += PART_BYTES) {
        SCOPED_BUFFER(key);
        outcome =
            upload_part(redis, format_part_key(redis->config, name, &pointer, at, &key),
                        span_of(outputs.data + at, MIN(outputs.size - at, PART_BYTES)), sent_bytes);
    }
    wire_encode(encoded, &parts_pointer_schema, &pointer);
    return outcome;
}

/* A fetch puts off the expiry of a part, as it does that of the request's list. */
static enum transfer_outcome download_part(struct redis *redis, struct span key,
                                           struct buffer *part, size_t *fetched_bytes) {
    SCOPED_BUFFER(packed);
    SCOPED_BUFFER(expiry);
    const struct remote_config *config = redis->config;
    REDIS_ADD(redis, span_text("GET"), key);
    if (!config->is_read_only && config->expiry_s > 0)
        REDIS_ADD(redis, span_text("EXPIRE"), key, format_expiry(config, &expiry));
    else if (!config->is_read_only)
        REDIS_ADD(redis, span_text("PERSIST"), key);
    enum transfer_outcome outcome = transfer_run(redis);
    if (outcome != TRANSFER_DONE)
        return outcome;
    struct span value = redis_reply(redis, 0).text;
    *fetched_bytes += value.size;
    return decrypt_bytes(config, key, value, &packed) &&
                   decompress_bytes(buffer_span(&packed), part)
               ? TRANSFER_DONE
               : TRANSFER_REFUSED;
}

enum transfer_outcome parts_download(struct redis *redis, const struct digest *name,
                                     struct span encoded, struct buffer *outputs,
                                     size_t *fetched_bytes) {
    struct parts_pointer pointer;
    if (!parts_pointer_read(encoded, &pointer) || !buffer_reserve(outputs, pointer.size))
        return TRANSFER_TOO_LARGE;
    for (size_t at = 0; at < pointer.size; at += PART_BYTES) {
        SCOPED_BUFFER(key);
        SCOPED_BUFFER(part);
        enum transfer_outcome outcome = download_part(
            redis, format_part_key(redis->config, name, &pointer, at, &key), &part, fetched_bytes);
        if (outcome != TRANSFER_DONE)
            return outcome;
        if (part.size != MIN(pointer.size - at, PART_BYTES))
            return TRANSFER_REFUSED;
        buffer_append(outputs, buffer_span(&part));
    }
    return TRANSFER_DONE;
}
