/* New entries on their way to the server, one at a time. They wait while it is down. */
#pragma once

#include "daemon/remote/queries.h"

struct uploads {
    struct remote *remote;
    struct redis redis;
    struct work_queue work_queue;
    struct list waiting;
    bool is_at_work;
    size_t count, bytes; /* with the one under way */
};

void uploads_init(struct uploads *uploads, struct remote *remote);
void uploads_stop(struct uploads *uploads);

/* Takes `lease`, which may be NULL, and releases it once the entry is there. With `replaces_all`,
 * the request's other values go. */
void uploads_add(struct uploads *uploads, struct entry *entry, size_t toolkit_dir_count,
                 struct lease *lease, bool replaces_all);
void uploads_resume(struct uploads *uploads);
