#include "daemon/scheduler/header_feed.h"

#include "util/io.h"

enum { FIRST_ALLOWANCE_US = 2 * 1000 * 1000, MOST_DOUBLINGS = 16 };

static void choose_header_source(struct header_feed *feed) {
    feed->header_source = CONTAINER_OF(feed->waiters->next, struct waiter, node);
    feed->is_proven = false;
    feed->waited_us = 0;
}

static void accept_header_source(struct header_feed *feed) {
    feed->is_proven = true;
    feed->last_proven_user = feed->header_source->user;
}

void header_feed_start(struct header_feed *feed, struct list *waiters,
                       struct compilation *compilation,
                       void (*on_no_source)(struct header_feed *)) {
    *feed = (struct header_feed){
        .waiters = waiters, .compilation = compilation, .on_no_source = on_no_source};
    choose_header_source(feed);
    accept_header_source(feed);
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

static void ask_header_source(struct header_feed *feed) {
    feed->asked_us = monotonic_us();
    file_view_read(feed->header_source->view, feed->wanted, on_read, feed);
}

static void on_manifest_checked(void *owner, enum verdict verdict) {
    struct header_feed *feed = owner;
    if (verdict == VERDICT_HOLDS) {
        compilation_change_header_source(feed->compilation,
                                         file_view_take_numbering(feed->header_source->view));
        accept_header_source(feed);
        ask_header_source(feed);
    } else if (verdict == VERDICT_DIFFERS) {
        feed->on_no_source(feed);
    }
}

static void take_over(struct header_feed *feed) {
    if (list_is_empty(feed->waiters)) {
        feed->on_no_source(feed);
        return;
    }
    choose_header_source(feed);
    feed->asked_us = monotonic_us();
    feed->manifest_so_far.size = 0;
    buffer_append(&feed->manifest_so_far, compilation_manifest(feed->compilation));
    bool knows_paths = feed->header_source->user == feed->last_proven_user;
    on_manifest_checked(feed, file_view_check(feed->header_source->view,
                                              must_span(&feed->manifest_so_far), knows_paths,
                                              on_manifest_checked, feed));
}

void header_feed_want(struct header_feed *feed, struct span path) {
    feed->wanted = path;
    if (feed->header_source)
        ask_header_source(feed);
    else
        take_over(feed);
}

void header_feed_forget(struct header_feed *feed, const struct waiter *waiter) {
    if (waiter != feed->header_source)
        return;
    feed->header_source = NULL;
    if (feed->wanted.size > 0)
        take_over(feed);
}

struct waiter *header_feed_stalled_waiter(const struct header_feed *feed) {
    if (!feed->header_source || feed->wanted.size == 0)
        return NULL;
    unsigned doublings =
        feed->header_source->stalls < MOST_DOUBLINGS ? feed->header_source->stalls : MOST_DOUBLINGS;
    return feed->waited_us + monotonic_us() - feed->asked_us > (uint64_t)FIRST_ALLOWANCE_US
                                                                   << doublings
               ? feed->header_source
               : NULL;
}
