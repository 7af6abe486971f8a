#include "daemon/remote/remote.h"

#include <sodium.h>

#include "daemon/base/log.h"
#include "util/io.h"

enum {
    FIRST_RETRY_MS = 500,
    MOST_DOUBLINGS = 6,
    /* A server that answers probes and fails real work must not start the series anew. */
    FORGIVEN_AFTER_US = 60 * 1000 * 1000,
    IDLE_PROBE_MS = 10 * 1000,
};

static void probe(void *owner) {
    queries_probe(&((struct remote *)owner)->queries);
}

void remote_note_success(struct remote *remote) {
    if (remote->state != REMOTE_UP)
        log_line(LOG_INFO, "the remote at %s answers", remote->config->url);
    free(remote->problem);
    remote->problem = NULL;
    remote->state = REMOTE_UP;
    timer_start(remote->probe_timer, IDLE_PROBE_MS);
    uploads_resume(&remote->uploads);
}

static void set_problem(struct remote *remote, char **problem, const char *lead,
                        struct span sentence) {
    char *text =
        must_format("the remote at %s %s%.*s", remote->config->url, lead, SPAN_FORMAT(sentence));
    if (!*problem || strcmp(*problem, text) != 0)
        log_line(LOG_WARNING, "%s", text);
    free(*problem);
    *problem = text;
}

void remote_note_failure(struct remote *remote, struct span sentence) {
    if (monotonic_us() - remote->failed_us > FORGIVEN_AFTER_US)
        remote->recent_failures = 0;
    uint32_t pause_ms = (uint32_t)FIRST_RETRY_MS << remote->recent_failures;
    remote->recent_failures += remote->recent_failures < MOST_DOUBLINGS;
    remote->failed_us = monotonic_us();
    remote->state = REMOTE_DOWN;
    remote->counts.errors++;
    set_problem(remote, &remote->problem, "", sentence);
    /* A fleet must not come back all at once. */
    timer_start(remote->probe_timer, pause_ms / 2 + randombytes_uniform(pause_ms / 2));
}

void remote_note_timeout(struct remote *remote) {
    SCOPED_BUFFER(sentence);
    remote->counts.timeouts++;
    buffer_printf(&sentence, TIMEOUT_FORMAT, remote->config->timeout_ms);
    if (remote->state != REMOTE_DOWN)
        remote_note_failure(remote, must_span(&sentence));
}

void remote_note_write(struct remote *remote, struct span sentence) {
    if (sentence.size > 0) {
        set_problem(remote, &remote->write_problem, "takes no writes, and ", sentence);
        return;
    }
    free(remote->write_problem);
    remote->write_problem = NULL;
}

bool remote_takes(const struct remote *remote, const struct request *request) {
    return remote && (!request->kind->is_lent || remote->config->shares_lent);
}

void remote_upload_again(struct remote *remote, const struct request *request,
                         struct entry *entry) {
    if (remote_takes(remote, request) && !remote->config->is_read_only && entry->owner == NO_OWNER)
        uploads_add(&remote->uploads, entry, request->toolkit_dir_count, NULL, false);
}

void remote_hurry(struct remote *remote) {
    if (remote && remote->state == REMOTE_DOWN && remote->uploads.count > 0)
        probe(remote);
}

bool remote_is_busy(const struct remote *remote) {
    if (!remote)
        return false;
    bool has_uploads = remote->uploads.count > 0, is_asking = queries_are_busy(&remote->queries);
    return remote->state == REMOTE_DOWN ? has_uploads && is_asking : has_uploads || is_asking;
}

struct remote *remote_open(const struct remote_config *config) {
    if (!config->url)
        return NULL;
    struct remote *remote = must_alloc(sizeof *remote);
    remote->config = config;
    remote->probe_timer = timer_new(probe, remote);
    queries_init(&remote->queries, remote);
    uploads_init(&remote->uploads, remote);
    probe(remote);
    return remote;
}

void remote_stop(struct remote *remote) {
    if (!remote)
        return;
    remote->is_stopping = true;
    timer_free(remote->probe_timer);
    if (remote->uploads.count > 0)
        log_line(LOG_WARNING, "entries that were not uploaded: %zu; kcache warm sends them again",
                 remote->uploads.count);
    uploads_stop(&remote->uploads);
    queries_stop(&remote->queries);
}

void remote_free(struct remote *remote) {
    if (!remote)
        return;
    redis_close(&remote->queries.redis);
    redis_close(&remote->uploads.redis);
    free(remote->problem);
    free(remote->write_problem);
    free(remote);
}
