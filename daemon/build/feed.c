#include "daemon/build/feed.h"

#include "proto/io.h"

enum { FIRST_ALLOWANCE_US = 2 * 1000 * 1000, MOST_DOUBLINGS = 16 };

static void choose_feeder(struct feed *feed) {
    feed->feeder = CONTAINER_OF(feed->riders->next, struct rider, node);
    feed->is_proven = false;
    feed->waited_us = 0;
}

static void accept_feeder(struct feed *feed) {
    feed->is_proven = true;
    feed->last_proven_user = feed->feeder->user;
}

void feed_start(struct feed *feed, struct list *riders, struct compilation *compilation,
                void (*starved)(struct feed *)) {
    *feed = (struct feed){.riders = riders, .compilation = compilation, .starved = starved};
    choose_feeder(feed);
    accept_feeder(feed);
}

void feed_free(struct feed *feed) {
    buffer_free(&feed->proof);
}

static void on_read(void *owner, const struct observation *seen, struct span contents) {
    struct feed *feed = owner;
    feed->wanted = span_of("", 0);
    feed->waited_us += monotonic_us() - feed->asked_us;
    compilation_supply(feed->compilation, seen, contents);
}

static void ask_feeder(struct feed *feed) {
    feed->asked_us = monotonic_us();
    view_read(feed->feeder->view, feed->wanted, on_read, feed);
}

static void on_proof(void *owner, enum verdict verdict) {
    struct feed *feed = owner;
    if (verdict == VERDICT_HOLDS) {
        compilation_change_feeder(feed->compilation, view_take_numbering(feed->feeder->view));
        accept_feeder(feed);
        ask_feeder(feed);
    } else if (verdict == VERDICT_DIFFERS) {
        feed->starved(feed);
    }
}

static void take_over(struct feed *feed) {
    if (list_is_empty(feed->riders)) {
        feed->starved(feed);
        return;
    }
    choose_feeder(feed);
    feed->asked_us = monotonic_us();
    feed->proof.size = 0;
    buffer_append(&feed->proof, compilation_manifest(feed->compilation));
    bool knows_paths = feed->feeder->user == feed->last_proven_user;
    on_proof(feed,
             view_check(feed->feeder->view, must_span(&feed->proof), knows_paths, on_proof, feed));
}

void feed_want(struct feed *feed, struct span path) {
    feed->wanted = path;
    if (feed->feeder)
        ask_feeder(feed);
    else
        take_over(feed);
}

void feed_forget(struct feed *feed, const struct rider *rider) {
    if (rider != feed->feeder)
        return;
    feed->feeder = NULL;
    if (feed->wanted.size > 0)
        take_over(feed);
}

struct rider *feed_stalled_rider(const struct feed *feed) {
    if (!feed->feeder || feed->wanted.size == 0)
        return NULL;
    unsigned doublings =
        feed->feeder->stalls < MOST_DOUBLINGS ? feed->feeder->stalls : MOST_DOUBLINGS;
    return feed->waited_us + monotonic_us() - feed->asked_us > (uint64_t)FIRST_ALLOWANCE_US
                                                                   << doublings
               ? feed->feeder
               : NULL;
}
