#include "daemon/scheduler/header_feed.h"

#include <assert.h>

#include "util/io.h"

enum { FIRST_LIMIT_US = 2 * 1000 * 1000, MOST_DOUBLINGS = 16 };

void header_feed_start(struct header_feed *feed, struct list *waiters,
                       struct compilation *compilation,
                       void (*on_no_source)(struct header_feed *)) {
    struct waiter *first = first_waiter(waiters);
    *feed =
        (struct header_feed){waiters,         compilation,         on_no_source,
                             .source = first, .is_verified = true, .verified_user = first->user};
}

void header_feed_free(struct header_feed *feed) {
    buffer_free(&feed->manifest_so_far);
}

static void on_read(void *owner, const struct reported_file *seen, struct span contents) {
    struct header_feed *feed = owner;
    feed->wanted = span_of("", 0);
    feed->waited_us += monotonic_us() - feed->asked_us;
    compilation_supply(feed->compilation, seen, contents);
}

static void ask_source(struct header_feed *feed) {
    assert(feed->is_verified);
    feed->asked_us = monotonic_us();
    file_view_read(feed->source->view, feed->wanted, on_read, feed);
}

static void on_manifest_checked(void *owner, enum verdict verdict) {
    struct header_feed *feed = owner;
    if (verdict == VERDICT_HOLDS) {
        compilation_change_header_source(feed->compilation,
                                         file_view_take_numbering(feed->source->view));
        feed->is_verified = true;
        feed->verified_user = feed->source->user;
        ask_source(feed);
    } else if (verdict == VERDICT_DIFFERS) {
        feed->on_no_source(feed);
    }
}

static void replace_source(struct header_feed *feed) {
    if (list_is_empty(feed->waiters)) {
        feed->on_no_source(feed);
        return;
    }
    feed->source = first_waiter(feed->waiters);
    feed->is_verified = false;
    feed->waited_us = 0;
    feed->asked_us = monotonic_us();
    feed->manifest_so_far.size = 0;
    buffer_append(&feed->manifest_so_far, compilation_manifest(feed->compilation));
    bool knows_paths = feed->source->user == feed->verified_user;
    on_manifest_checked(feed, file_view_check(feed->source->view, must_span(&feed->manifest_so_far),
                                              knows_paths, on_manifest_checked, feed));
}

void header_feed_fetch(struct header_feed *feed, struct span path) {
    assert(feed->wanted.size == 0 && path.size > 0);
    feed->wanted = path;
    if (feed->source)
        ask_source(feed);
    else
        replace_source(feed);
}

void header_feed_forget(struct header_feed *feed, const struct waiter *waiter) {
    if (waiter != feed->source)
        return;
    feed->source = NULL;
    if (feed->wanted.size > 0)
        replace_source(feed);
}

struct waiter *header_feed_stalled_waiter(const struct header_feed *feed) {
    if (!feed->source || feed->wanted.size == 0)
        return NULL;
    uint64_t limit_us = waiter_time_limit_us(feed->source, FIRST_LIMIT_US, MOST_DOUBLINGS);
    return feed->waited_us + monotonic_us() - feed->asked_us > limit_us ? feed->source : NULL;
}
