/* What serving requests writes to the store. These calls block. */
#pragma once

#include "daemon/store/space.h"

/* Keeps an intact entry of that id, with its holders. */
void write_entry(struct store_context *context, const struct entry *entry, uid_t holder);

struct entry_use {
    struct entry *entry;
    uint64_t hits;
    uid_t user;
    bool is_renewed; /* the user comes to hold it, and it is stored again if it has gone */
};

/* `uses` is a run of entry_use. */
void write_uses(struct store_context *context, struct span uses);

/* Drops those of a run of ids that are still damaged: another daemon may have stored one anew. */
void write_off_damaged(struct store_context *context, struct span ids);
