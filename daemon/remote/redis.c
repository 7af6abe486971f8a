#include "daemon/remote/redis.h"

#include <errno.h>
#include <hiredis.h>
#include <poll.h>

#include "daemon/base/alloc.h"
#include "daemon/remote/async_connect.h"
#include "util/io.h"

const bool redis_is_built_in = true;

enum { MOST_WORDS = 9, STOP_LOOK_MS = 50 };

enum outcome { DONE, BROKEN, TIMED_OUT, REFUSED };

static redisReply **replies_of(const struct redis *redis) {
    return (redisReply **)redis->replies.data;
}

static void forget_replies(struct redis *redis) {
    for (size_t i = 0; i < redis->replies.size / sizeof(void *); i++)
        freeReplyObject(replies_of(redis)[i]);
    redis->replies.size = 0;
}

static void hang_up(struct redis *redis) {
    redisFree(redis->context);
    redis->context = NULL;
}

static void stop_dialing(struct redis *redis) {
    dialing_free(redis->dialing);
    redis->dialing = NULL;
}

void redis_close(struct redis *redis) {
    stop_dialing(redis);
    hang_up(redis);
    forget_replies(redis);
    buffer_free(&redis->replies);
    buffer_free(&redis->commands);
    buffer_free(&redis->problem);
    redis->command_count = 0;
}

static void format_command(struct buffer *out, const struct span *words, size_t count) {
    const char *texts[MOST_WORDS];
    size_t sizes[MOST_WORDS];
    char *command = NULL;
    for (size_t i = 0; i < count; i++) {
        texts[i] = words[i].data;
        sizes[i] = words[i].size;
    }
    long long size = redisFormatCommandArgv(&command, (int)count, texts, sizes);
    if (size < 0)
        out_of_memory();
    buffer_append(out, span_of(command, (size_t)size));
    redisFreeCommand(command);
}

size_t redis_add(struct redis *redis, const struct span *words, size_t count) {
    format_command(&redis->commands, words, count);
    return redis->command_count++;
}

/* 0 once it is to wait no more. */
static int next_wait_ms(const struct redis *redis, uint64_t deadline_us) {
    uint64_t now_us = monotonic_us();
    if (*redis->is_stopping || now_us >= deadline_us)
        return 0;
    uint64_t left_ms = (deadline_us - now_us) / 1000 + 1;
    return left_ms < STOP_LOOK_MS ? (int)left_ms : STOP_LOOK_MS;
}

static enum outcome await(struct redis *redis, bool has_sent_all, uint64_t deadline_us) {
    struct pollfd watch = {redis->context->fd, (short)(POLLIN | (has_sent_all ? 0 : POLLOUT)), 0};
    for (int wait_ms; (wait_ms = next_wait_ms(redis, deadline_us)) > 0;) {
        if (poll(&watch, 1, wait_ms) > 0)
            return watch.revents == POLLOUT || redisBufferRead(redis->context) == REDIS_OK ? DONE
                                                                                           : BROKEN;
    }
    return TIMED_OUT;
}

static enum outcome converse(struct redis *redis, struct span commands, size_t count,
                             uint64_t deadline_us) {
    enum outcome outcome = DONE;
    int has_sent_all = 0;
    forget_replies(redis);
    if (redisAppendFormattedCommand(redis->context, commands.data, commands.size) != REDIS_OK)
        return BROKEN;
    while (outcome == DONE && redis->replies.size < count * sizeof(void *)) {
        void *reply = NULL;
        if (redisGetReplyFromReader(redis->context, &reply) != REDIS_OK ||
            (!reply && !has_sent_all &&
             redisBufferWrite(redis->context, &has_sent_all) != REDIS_OK))
            return BROKEN;
        if (reply)
            buffer_append(&redis->replies, span_of(&reply, sizeof reply));
        else
            outcome = await(redis, has_sent_all, deadline_us);
        must_span(&redis->replies);
    }
    return outcome;
}

static enum outcome greet(struct redis *redis, uint64_t deadline_us) {
    SCOPED_BUFFER(commands);
    SCOPED_BUFFER(database);
    const struct remote_config *config = redis->config;
    struct span login[] = {span_text("AUTH"), buffer_span(&config->user),
                           buffer_span(&config->password)};
    size_t count = (config->password.size > 0) + (config->address.database > 0);
    if (config->user.size == 0)
        login[1] = login[2];
    if (config->password.size > 0)
        format_command(&commands, login, config->user.size > 0 ? 3 : 2);
    buffer_printf(&database, "%u", config->address.database);
    if (config->address.database > 0)
        format_command(&commands, (struct span[]){span_text("SELECT"), must_span(&database)}, 2);
    enum outcome outcome = converse(redis, must_span(&commands), count, deadline_us);
    for (size_t i = 0; outcome == DONE && i < count; i++) {
        if (redis_reply(redis, i).kind == REPLY_ERROR) {
            bool is_login = i == 0 && config->password.size > 0;
            (is_login ? reply_explain_discreetly : reply_explain)(redis_reply(redis, i),
                                                                  &redis->problem);
            return REFUSED;
        }
    }
    return outcome;
}

static enum outcome fail_to_reach(struct redis *redis, const char *reason) {
    buffer_printf(&redis->problem,
                  "cannot be reached (%s); start the server, correct --remote, or under "
                  "systemd let the unit reach it, as docs/remote.md shows",
                  reason);
    return REFUSED;
}

/* One that takes too long goes on, for a later run to find. So a slow name server is no bar. */
static enum outcome dial(struct redis *redis, unsigned timeout_ms, uint64_t deadline_us) {
    if (!redis->dialing && !(redis->dialing = dialing_start(&redis->config->address, timeout_ms)))
        return fail_to_reach(redis, strerror(errno));
    for (int wait_ms; !redis->context && (wait_ms = next_wait_ms(redis, deadline_us)) > 0;)
        redis->context = dialing_take(redis->dialing, (unsigned)wait_ms);
    if (!redis->context)
        return fail_to_reach(redis, "no connection within --remote-timeout");
    stop_dialing(redis);
    return redis->context->err ? fail_to_reach(redis, redis->context->errstr)
                               : greet(redis, deadline_us);
}

/* How an earlier run's attempt has ended says nothing of the server now. */
static enum outcome dial_anew_if_need_be(struct redis *redis, unsigned timeout_ms,
                                         uint64_t deadline_us) {
    bool is_inherited = redis->dialing != NULL;
    enum outcome outcome = dial(redis, timeout_ms, deadline_us);
    if (outcome == DONE || !is_inherited || redis->dialing)
        return outcome;
    hang_up(redis);
    redis->problem.size = 0;
    return dial(redis, timeout_ms, deadline_us);
}

bool redis_run(struct redis *redis, unsigned timeout_ms) {
    uint64_t deadline_us = monotonic_us() + timeout_ms * 1000ULL;
    struct span commands = must_span(&redis->commands);
    redis->problem.size = 0;
    enum outcome outcome =
        redis->context ? converse(redis, commands, redis->command_count, deadline_us) : BROKEN;
    if (outcome == BROKEN) { /* the server may have closed an idle connection, or been restarted */
        hang_up(redis);
        outcome = dial_anew_if_need_be(redis, timeout_ms, deadline_us);
        if (outcome == DONE)
            outcome = converse(redis, commands, redis->command_count, deadline_us);
    }
    if (outcome == BROKEN)
        buffer_printf(
            &redis->problem,
            "broke off (%s); check that --remote names a Redis or Valkey server without TLS",
            redis->context->errstr);
    if (outcome == TIMED_OUT)
        buffer_printf(&redis->problem, TIMEOUT_FORMAT, timeout_ms);
    if (outcome != DONE)
        hang_up(redis);
    buffer_free(&redis->commands);
    redis->command_count = 0;
    return outcome == DONE;
}

static struct reply view_of(const redisReply *reply) {
    struct span text = span_of(reply->str ? reply->str : "", reply->str ? reply->len : 0);
    if (reply->type == REDIS_REPLY_ARRAY)
        return (struct reply){REPLY_LIST, text, reply->elements, reply->element};
    return (struct reply){.kind = reply->type == REDIS_REPLY_ERROR ? REPLY_ERROR
                                  : reply->type == REDIS_REPLY_NIL ? REPLY_NOTHING
                                                                   : REPLY_TEXT,
                          .text = text};
}

struct reply redis_reply(const struct redis *redis, size_t index) {
    return view_of(replies_of(redis)[index]);
}

struct reply reply_item(struct reply list, size_t index) {
    return view_of(((redisReply *const *)list.items)[index]);
}
