#include "daemon/remote/commands.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/remote/encryption.h"
#include "util/text.h"

#define LOCK_EXPIRY_MS "5000"
/* A holder that has no entry to offer leaves this in place of its token. */
#define BYPASS_MARK "waived"

/* A request has an entry for each set of headers, and the server keeps this many of the newest. */
enum { MOST_ENTRIES = 16 };
#define LAST_ENTRY_INDEX "15"

/* This also sets a lock that is missing, because a restarted server has forgotten it. */
static const char renewal_script[] =
    "local holder = redis.call('GET', KEYS[1]) "
    "if holder and holder ~= ARGV[1] then return 0 end "
    "redis.call('SET', KEYS[1], ARGV[1], 'PX', " LOCK_EXPIRY_MS ") return 1";
/* ARGV[2] is the bypass mark, or empty. A full server refuses SET, but still allows DEL. */
static const char release_script[] =
    "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end "
    "if ARGV[2] == '' or redis.pcall('SET', KEYS[1], ARGV[2], 'PX', " LOCK_EXPIRY_MS ").err then "
    "redis.call('DEL', KEYS[1]) end return 1";
/* The arguments are the value, its tag, the last index to keep, the expiry, and whether to delete
 * the other values. An older value with the same tag is the same entry, and is removed. */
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

static bool wants_entries(const struct remote_query *query) {
    return query->kind == QUERY_FETCH || query->kind == QUERY_CLAIM;
}

/* A holder uploads before it releases. Reading the lock before the entries therefore never shows a
 * released lock without its entry. */
static void add_commands(struct redis *redis, struct remote_query *query) {
    SCOPED_BUFFER(entries_key);
    SCOPED_BUFFER(lock_key);
    SCOPED_BUFFER(expiry);
    const struct remote_config *config = redis->config;
    if (query->request && !query->has_name)
        query->answer.name = encrypted_name_of(config, buffer_span(&query->request->canonical),
                                               query->request->toolkit_dir_count);
    struct span entries = remote_config_format_key(config, &query->answer.name, "", &entries_key);
    struct span lock = remote_config_format_key(config, &query->answer.name, ":lease", &lock_key);
    struct span token = span_text(query->token.text);
    if (query->kind == QUERY_RENEW || query->kind == QUERY_RELEASE) {
        const char *script = query->kind == QUERY_RENEW ? renewal_script : release_script;
        query->write_reply =
            REDIS_ADD(redis, span_text("EVAL"), span_text(script), span_text("1"), lock, token,
                      span_text(query->leaves_bypass_mark ? BYPASS_MARK : ""));
        return;
    }
    if (query->kind == QUERY_CLAIM)
        query->write_reply = REDIS_ADD(redis, span_text("SET"), lock, token, span_text("NX"),
                                       span_text("PX"), span_text(LOCK_EXPIRY_MS));
    query->holder_reply = REDIS_ADD(redis, span_text("GET"), lock);
    if (wants_entries(query))
        query->entries_reply = REDIS_ADD(redis, span_text("LRANGE"), entries, span_text("0"),
                                         span_text(LAST_ENTRY_INDEX));
    if (query->kind != QUERY_FETCH || config->is_read_only)
        return;
    buffer_printf(&expiry, "%" PRIu64, config->expiry_s);
    if (config->expiry_s > 0)
        REDIS_ADD(redis, span_text("EXPIRE"), entries, must_span(&expiry));
    else
        REDIS_ADD(redis, span_text("PERSIST"), entries);
}

/* Judges the reply to a read. A key of the wrong type affects only its own request, but any other
 * error in a read fails the whole round. */
static bool is_readable(struct redis *redis, struct reply reply) {
    if (reply.kind == REPLY_ERROR && !reply_has_wrong_type(reply))
        reply_explain(reply, &redis->problem);
    return redis->problem.size == 0;
}

static void read_entries(const struct remote_config *config, struct remote_query *query,
                         struct reply list) {
    const struct request *request = query->request;
    query->answer.rejected += reply_has_wrong_type(list);
    for (size_t i = 0; i < list.count && i < MOST_ENTRIES; i++) {
        struct span value = reply_item(list, i).text;
        struct entry *entry = NULL;
        query->fetched_bytes += value.size;
        if (!decrypt_entry(config, &query->answer.name, value, request, &entry) ||
            (entry && !span_equal(entry->request, buffer_span(&request->canonical)))) {
            query->answer.rejected++;
            entry_unref(entry);
        } else if (entry) {
            entries_push(&query->answer.entries, entry);
        }
    }
}

/* A lock is bypassed if the server refused our claim, or if its value is not a token. */
static void read_holder(struct remote_query *query, struct reply holder) {
    struct remote_answer *answer = &query->answer;
    if (holder.kind == REPLY_NOTHING)
        answer->lock_state = query->kind == QUERY_CLAIM ? FLEET_LOCK_BYPASSED : FLEET_LOCK_FREE;
    else if (holder.kind != REPLY_TEXT || holder.text.size != sizeof answer->holder.text - 1)
        answer->lock_state = FLEET_LOCK_BYPASSED;
    else
        answer->lock_state =
            span_is(holder.text, query->token.text) ? FLEET_LOCK_OURS : FLEET_LOCK_THEIRS;
    snprintf(answer->holder.text, sizeof answer->holder.text, "%.*s", SPAN_FORMAT(holder.text));
}

static bool read_replies(struct redis *redis, struct remote_query *query) {
    bool writes =
        query->kind == QUERY_CLAIM || query->kind == QUERY_RENEW || query->kind == QUERY_RELEASE;
    if (writes && redis_reply(redis, query->write_reply).kind == REPLY_ERROR)
        reply_explain(redis_reply(redis, query->write_reply), &query->write_problem);
    if (writes && !query->request)
        return true;
    if (!is_readable(redis, redis_reply(redis, query->holder_reply)) ||
        (wants_entries(query) && !is_readable(redis, redis_reply(redis, query->entries_reply))))
        return false;
    read_holder(query, redis_reply(redis, query->holder_reply));
    if (wants_entries(query))
        read_entries(redis->config, query, redis_reply(redis, query->entries_reply));
    return true;
}

bool commands_run_queries(struct redis *redis, struct list *queries, atomic_bool *is_computing) {
    *is_computing = true;
    list_for_each (item, queries)
        add_commands(redis, QUERY_OF(item));
    *is_computing = false;
    bool works = redis_run(redis, redis->config->timeout_ms);
    *is_computing = works;
    list_for_each (item, queries)
        works = works && read_replies(redis, QUERY_OF(item));
    *is_computing = false;
    return works;
}

static enum transfer_outcome push_entry(struct redis *redis, const struct digest *name,
                                        const struct entry *entry, size_t toolkit_dir_count,
                                        bool replaces_all, size_t *sent_bytes) {
    SCOPED_BUFFER(key);
    SCOPED_BUFFER(value);
    SCOPED_BUFFER(expiry);
    const struct remote_config *config = redis->config;
    if (!encrypt_entry(config, name, entry, toolkit_dir_count, &value))
        return TRANSFER_TOO_LARGE;
    *sent_bytes += value.size;
    buffer_printf(&expiry, "%" PRIu64, config->expiry_s);
    REDIS_ADD(redis, span_text("EVAL"), span_text(push_script), span_text("1"),
              remote_config_format_key(config, name, "", &key), buffer_span(&value),
              span_of(value.data, VALUE_TAG_BYTES), span_text(LAST_ENTRY_INDEX), must_span(&expiry),
              span_text(replaces_all ? "1" : ""));
    return transfer_run(redis);
}

/* The parts go first, so that no host finds a pointer to parts that are yet to come. */
enum transfer_outcome commands_upload(struct redis *redis, const struct entry *entry,
                                      size_t toolkit_dir_count, bool replaces_all,
                                      size_t *sent_bytes) {
    SCOPED_BUFFER(pointer);
    struct digest name = encrypted_name_of(redis->config, entry->request, toolkit_dir_count);
    *sent_bytes = 0;
    if (!parts_are_needed(entry))
        return push_entry(redis, &name, entry, toolkit_dir_count, replaces_all, sent_bytes);
    enum transfer_outcome outcome = parts_upload(redis, &name, entry->body, &pointer, sent_bytes);
    struct entry stub = {.id = entry->id,
                         .request = entry->request,
                         .owner = entry->owner,
                         .manifest = entry->manifest,
                         .body = must_span(&pointer),
                         .compile_us = entry->compile_us};
    return outcome != TRANSFER_DONE
               ? outcome
               : push_entry(redis, &name, &stub, toolkit_dir_count, replaces_all, sent_bytes);
}
