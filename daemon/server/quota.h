/* What each user's connections hold of the daemon, so that one user cannot take it all. */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/base/meter.h"
#include "daemon/settings/settings.h"
#include "util/list.h"

struct quota {
    struct list node;
    uid_t user;
    struct meter connections;
    struct meter bytes;       /* of requests, answers and replies on their way */
    struct meter descriptors; /* sent, and not yet received */
    struct meter maintenances;
    unsigned most_compiles; /* the flights count them, as those can outlast a connection */
    int invalidation_fd;    /* repeats.h explains it; -1 until it is wanted */
    uint64_t invalidation_epoch;
};

/* Counts one more connection, even past the limit. */
struct quota *quota_enter(struct list *quotas, const struct settings *settings, uid_t user);
/* Frees the quota with its last connection, by when all else must have been given back. */
void quota_leave(struct quota *quota);

enum excess {
    EXCESS_CONNECTIONS,
    EXCESS_BYTES,
    EXCESS_DESCRIPTORS,
    EXCESS_COMPILES,
    EXCESS_MAINTENANCES
};

/* Appends the sentence for the client. The log gets it too, but not so often as to be flooded. */
void quota_refuse(struct quota *quota, enum excess excess, struct buffer *sentence);
