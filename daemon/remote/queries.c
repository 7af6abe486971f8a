#include <inttypes.h>
#include <sodium.h>

#include "daemon/remote/encryption.h"
#include "daemon/remote/remote.h"
#include "util/text.h"

/* A round's size follows the bytes that the last one brought. */
enum { SMALLEST_ROUND = 16, LARGEST_ROUND = 128, ROUND_BYTES = 4 << 20 };
enum { RENEWAL_MS = 1000 };
#define LEASE_MS "5000"
#define WAIVED "waived"

/* A restarted server has forgotten the lease. */
static const char renewal_script[] =
    "local holder = redis.call('GET', KEYS[1]) "
    "if holder and holder ~= ARGV[1] then return 0 end "
    "redis.call('SET', KEYS[1], ARGV[1], 'PX', " LEASE_MS ") return 1";
/* A full server still deletes. */
static const char release_script[] =
    "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end "
    "if ARGV[2] == '' or redis.pcall('SET', KEYS[1], ARGV[2], 'PX', " LEASE_MS ").err then "
    "redis.call('DEL', KEYS[1]) end return 1";

struct lease {
    struct list node;
    struct queries *queries;
    struct digest name;
    struct lease_token token;
};

struct query {
    struct list node;
    enum query_kind kind;
    struct request *request; /* NULL for queries.c's own */
    bool has_name, waives, is_in_round;
    struct lease_token token;
    query_done done; /* NULL if nobody waits for it */
    void *owner;

    size_t write_reply, holder_reply, entries_reply;
    struct remote_answer answer;
    struct buffer refusal; /* of its write */
    uint64_t fetched_bytes;
};

#define QUERY_OF(item) CONTAINER_OF(item, struct query, node)

static bool wants_entries(const struct query *query) {
    return query->kind == QUERY_LOOK || query->kind == QUERY_CLAIM;
}

/* A holder uploads before it releases, so the holder is asked for before the entries. */
static void add_commands(struct redis *redis, struct query *query) {
    SCOPED_BUFFER(entries_key);
    SCOPED_BUFFER(lease_key);
    SCOPED_BUFFER(number);
    const struct remote_config *config = redis->config;
    if (query->request && !query->has_name)
        query->answer.name = seal_name(config, buffer_span(&query->request->canonical),
                                       query->request->toolkit_dir_count);
    seal_key(config, &query->answer.name, KEY_OF_ENTRIES, &entries_key);
    seal_key(config, &query->answer.name, KEY_OF_LEASE, &lease_key);
    struct span entries = buffer_span(&entries_key), lease = buffer_span(&lease_key),
                token = span_text(query->token.text);
    if (query->kind == QUERY_PROBE)
        query->holder_reply = REDIS_ADD(redis, span_text("GET"), lease);
    else if (query->kind == QUERY_CLAIM)
        query->write_reply = REDIS_ADD(redis, span_text("SET"), lease, token, span_text("NX"),
                                       span_text("PX"), span_text(LEASE_MS));
    else if (query->kind == QUERY_RENEW || query->kind == QUERY_RELEASE)
        query->write_reply =
            REDIS_ADD(redis, span_text("EVAL"),
                      span_text(query->kind == QUERY_RENEW ? renewal_script : release_script),
                      span_text("1"), lease, token, span_text(query->waives ? WAIVED : ""));
    if (query->request)
        query->holder_reply = REDIS_ADD(redis, span_text("GET"), lease);
    if (!wants_entries(query))
        return;
    buffer_printf(&number, "%d", MOST_REMOTE_ENTRIES - 1);
    query->entries_reply =
        REDIS_ADD(redis, span_text("LRANGE"), entries, span_text("0"), must_span(&number));
    number.size = 0;
    buffer_printf(&number, "%" PRIu64, config->expiry_s);
    if (query->kind != QUERY_LOOK || config->is_read_only)
        return;
    if (config->expiry_s > 0)
        REDIS_ADD(redis, span_text("EXPIRE"), entries, must_span(&number));
    else
        REDIS_ADD(redis, span_text("PERSIST"), entries);
}

/* False, with the connection's problem set, if the server will not even be read. */
static bool is_readable(struct redis *redis, struct reply reply) {
    if (reply.kind == REPLY_ERROR && !reply_has_wrong_type(reply))
        reply_explain(reply, &redis->problem);
    return redis->problem.size == 0;
}

static void read_entries(const struct remote_config *config, struct query *query,
                         struct reply list) {
    const struct request *request = query->request;
    query->answer.rejected += reply_has_wrong_type(list);
    for (size_t i = 0; i < list.count && i < MOST_REMOTE_ENTRIES; i++) {
        struct span value = reply_item(list, i).text;
        struct entry *entry = NULL;
        query->fetched_bytes += value.size;
        if (!seal_open(config, &query->answer.name, value, request, &entry) ||
            (entry && !span_equal(entry->request, buffer_span(&request->canonical)))) {
            query->answer.rejected++;
            entry_unref(entry);
        } else if (entry) {
            entries_push(&query->answer.entries, entry);
        }
    }
}

static void read_holder(struct query *query, struct reply holder) {
    struct remote_answer *answer = &query->answer;
    if (holder.kind == REPLY_NOTHING)
        answer->lease_state = query->kind == QUERY_CLAIM ? LEASE_IS_WAIVED : LEASE_IS_FREE;
    else if (holder.kind != REPLY_TEXT || holder.text.size != sizeof answer->holder.text - 1)
        answer->lease_state = LEASE_IS_WAIVED;
    else
        answer->lease_state =
            span_is(holder.text, query->token.text) ? LEASE_IS_OURS : LEASE_IS_THEIRS;
    snprintf(answer->holder.text, sizeof answer->holder.text, "%.*s", SPAN_FORMAT(holder.text));
}

static bool read_replies(struct redis *redis, struct query *query) {
    bool writes =
        query->kind == QUERY_CLAIM || query->kind == QUERY_RENEW || query->kind == QUERY_RELEASE;
    if (writes && redis_reply(redis, query->write_reply).kind == REPLY_ERROR)
        reply_explain(redis_reply(redis, query->write_reply), &query->refusal);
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

static void run_round(struct task *task) {
    struct queries *queries = CONTAINER_OF(task, struct queries, task);
    queries->is_at_own_work = true;
    list_for_each (item, &queries->in_round)
        add_commands(&queries->redis, QUERY_OF(item));
    queries->is_at_own_work = false;
    bool works = redis_run(&queries->redis, queries->redis.config->timeout_ms);
    queries->is_at_own_work = works;
    list_for_each (item, &queries->in_round)
        works = works && read_replies(&queries->redis, QUERY_OF(item));
    queries->is_at_own_work = false;
    queries->has_round_failed = !works;
}

static void query_free(struct query *query) {
    list_remove(&query->node);
    lease_release(query->answer.lease, false);
    entries_free(&query->answer.entries);
    request_unref(query->request);
    buffer_free(&query->refusal);
    free(query);
}

static bool holds(const struct queries *queries, const struct lease_token *token) {
    list_for_each (item, &queries->leases) {
        if (strcmp(CONTAINER_OF(item, struct lease, node)->token.text, token->text) == 0)
            return true;
    }
    return false;
}

static void conclude(struct queries *queries, struct query *query, bool has_failed) {
    struct remote_answer *answer = &query->answer;
    answer->has_failed = has_failed;
    if (!has_failed && query->refusal.size > 0)
        remote_note_write(queries->remote, buffer_span(&query->refusal));
    if (!has_failed && answer->lease_state == LEASE_IS_OURS) {
        if (list_is_empty(&queries->leases))
            timer_start(queries->renewal_timer, RENEWAL_MS);
        answer->lease = must_alloc(sizeof *answer->lease);
        *answer->lease =
            (struct lease){.queries = queries, .name = answer->name, .token = query->token};
        list_append(&queries->leases, &answer->lease->node);
    }
    /* This daemon runs two flights of one request only if their headers differ. */
    if (answer->lease_state == LEASE_IS_THEIRS && holds(queries, &answer->holder))
        answer->lease_state = LEASE_IS_WAIVED;
    queries->remote->counts.fetched_bytes += query->fetched_bytes;
    if (query->done)
        query->done(query->owner, answer);
    query_free(query);
}

static void finish_round(struct task *task) {
    struct queries *queries = CONTAINER_OF(task, struct queries, task);
    struct remote *remote = queries->remote;
    bool has_failed = queries->has_round_failed || remote->is_stopping, has_probed = false;
    uint64_t count = 0, bytes = 1;
    list_for_each (item, &queries->in_round) {
        count++;
        bytes += QUERY_OF(item)->fetched_bytes;
        has_probed |= QUERY_OF(item)->kind == QUERY_PROBE;
    }
    uint64_t fitting = has_failed ? 0 : ROUND_BYTES * count / bytes;
    queries->round_size = fitting < SMALLEST_ROUND  ? SMALLEST_ROUND
                          : fitting < LARGEST_ROUND ? fitting
                                                    : LARGEST_ROUND;
    /* A late answer does not end a pause. */
    if (!remote->is_stopping && (has_probed || remote->state != REMOTE_DOWN)) {
        if (has_failed)
            remote_note_failure(remote, buffer_span(&queries->redis.problem));
        else
            remote_note_success(remote);
    }
    for (struct list *item; (item = list_pop(&queries->in_round));)
        conclude(queries, QUERY_OF(item), has_failed);
    if (!remote->is_stopping)
        timer_start(queries->timer, 0);
}

static struct list *take_next(struct queries *queries) {
    return list_pop(list_is_empty(&queries->urgent) ? &queries->waiting : &queries->urgent);
}

static void start_round(void *owner) {
    struct queries *queries = owner;
    size_t count = 0;
    if (!list_is_empty(&queries->in_round))
        return;
    for (struct list *item; count < queries->round_size && (item = take_next(queries));) {
        struct query *query = QUERY_OF(item);
        query->is_in_round = true;
        if (queries->remote->state == REMOTE_DOWN && query->kind != QUERY_PROBE) {
            conclude(queries, query, true);
        } else {
            list_append(&queries->in_round, item);
            count++;
        }
    }
    if (count > 0)
        work_queue_submit(&queries->work_queue, &queries->task, run_round, finish_round);
}

static struct query *enqueue(struct queries *queries, enum query_kind kind) {
    struct query *query = must_alloc(sizeof *query);
    query->kind = kind;
    list_append(kind == QUERY_LOOK || kind == QUERY_PEEK ? &queries->waiting : &queries->urgent,
                &query->node);
    timer_start(queries->timer, 0);
    return query;
}

struct query *query_start(struct queries *queries, enum query_kind kind, struct request *request,
                          const struct digest *name, query_done done, void *owner) {
    struct query *query = enqueue(queries, kind);
    unsigned char random[sizeof query->token.text / 2];
    randombytes_buf(random, sizeof random);
    text_write_hex(query->token.text, span_of(random, sizeof random));
    query->request = request_ref(request);
    query->has_name = name != NULL;
    query->answer.name = name ? *name : query->answer.name;
    query->done = done;
    query->owner = owner;
    return query;
}

void query_cancel(struct query *query) {
    if (query && query->is_in_round)
        query->done = NULL;
    else if (query)
        query_free(query);
}

void queries_probe(struct queries *queries) {
    enqueue(queries, QUERY_PROBE);
}

static struct query *enqueue_for(const struct lease *lease, enum query_kind kind) {
    struct query *query = enqueue(lease->queries, kind);
    query->answer.name = lease->name;
    query->token = lease->token;
    return query;
}

static void renew_leases(void *owner) {
    struct queries *queries = owner;
    list_for_each (item, &queries->leases)
        enqueue_for(CONTAINER_OF(item, struct lease, node), QUERY_RENEW);
    if (!list_is_empty(&queries->leases))
        timer_start(queries->renewal_timer, RENEWAL_MS);
}

void lease_release(struct lease *lease, bool waives) {
    if (!lease)
        return;
    if (!lease->queries->remote->is_stopping)
        enqueue_for(lease, QUERY_RELEASE)->waives = waives;
    list_remove(&lease->node);
    free(lease);
}

bool queries_are_busy(const struct queries *queries) {
    return !list_is_empty(&queries->urgent) || !list_is_empty(&queries->waiting) ||
           !list_is_empty(&queries->in_round);
}

void queries_init(struct queries *queries, struct remote *remote) {
    *queries =
        (struct queries){.remote = remote,
                         .redis = {.config = remote->config, .is_stopping = &remote->is_stopping},
                         .timer = timer_new(start_round, queries),
                         .renewal_timer = timer_new(renew_leases, queries)};
    work_queue_init(&queries->work_queue);
    queries->round_size = SMALLEST_ROUND;
    list_init(&queries->urgent);
    list_init(&queries->waiting);
    list_init(&queries->in_round);
    list_init(&queries->leases);
}

void queries_stop(struct queries *queries) {
    for (struct list *item; (item = take_next(queries));)
        query_free(QUERY_OF(item));
    timer_free(queries->timer);
    timer_free(queries->renewal_timer);
}
