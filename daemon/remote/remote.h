/*
 * The remote tier, as the loop uses it. Two threads talk to the server: one for queries.c, and one
 * for uploads.c, which must hold up no query. After a failure nothing is asked until a probe in the
 * background succeeds, so a dead server costs one miss one time-out.
 */
#pragma once

#include "daemon/remote/queries.h"
#include "daemon/remote/uploads.h"

enum remote_state { REMOTE_CONNECTING, REMOTE_UP, REMOTE_DOWN };

struct remote_counts {
    uint64_t hits, misses; /* of flights */
    uint64_t waits;        /* for another's lease */
    uint64_t rejected;     /* values that were not authentic */
    uint64_t errors, timeouts;
    uint64_t uploads, failed_uploads;
    uint64_t fetched_bytes, uploaded_bytes;
};

struct remote {
    const struct remote_config *config;
    atomic_bool is_stopping;
    enum remote_state state;
    char *problem;       /* why it is down */
    char *write_problem; /* why the last write was refused */
    unsigned recent_failures;
    uint64_t failed_us;
    struct timer *probe_timer;
    uint64_t claiming_us; /* for which compile slots have stood idle, in all */
    struct queries queries;
    struct uploads uploads;
    struct remote_counts counts;
};

/* NULL if none is configured, and the next six take that. */
struct remote *remote_open(const struct remote_config *config);
/* Run the loop to its end between these two. */
void remote_stop(struct remote *remote);
void remote_free(struct remote *remote);
/* The daemon is about to stop, so uploads must not wait out a back-off. */
void remote_hurry(struct remote *remote);
/* Whether an upload or a release would be lost by stopping now. */
bool remote_is_busy(const struct remote *remote);

/* Whether this request's entries may go through it. */
bool remote_takes(const struct remote *remote, const struct request *request);
/* For a local hit. One that is a user's alone stays here. */
void remote_upload_again(struct remote *remote, const struct request *request, struct entry *entry);

/* For the two threads' owners. A sentence starts with a verb, whose subject is the server. */
void remote_note_success(struct remote *remote);
void remote_note_failure(struct remote *remote, struct span sentence);
void remote_note_timeout(struct remote *remote);
/* With an empty one if the write worked. */
void remote_note_write(struct remote *remote, struct span sentence);
