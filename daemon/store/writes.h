/* The writes that serving requests causes: new entries, hits and damage. These calls block. */
#pragma once

#include "daemon/store/records.h"
#include "daemon/store/space.h"

/* Stores the entry for `holder`. If an intact copy is there already, it only gains the holder. */
void write_entry(struct store_context *context, const struct entry *entry, uid_t holder);

struct entry_use {
    struct entry *entry;
    uint64_t hits;
    uid_t user;
    bool adds_holder; /* if so, an entry that has been evicted is also stored again */
};

typedef VECTOR(struct entry_use) entry_uses;

void write_uses(struct store_context *context, const entry_uses *uses);

/* Deletes each of `ids` that is still damaged. Another daemon may have replaced it meanwhile. */
void write_drop_damaged(struct store_context *context, const damaged_entries *ids);
