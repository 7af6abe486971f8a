/*
 * What the server gets to see: a keyed hash for each request, and values that are encrypted and
 * bound to it. With no fleet key the key is zeros, which still finds damage. These calls block.
 */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/remote/config.h"
#include "daemon/request/request.h"

/* The same on every host with an equal toolkit, wherever that lies. */
struct digest seal_name(const struct remote_config *config, struct span request,
                        size_t toolkit_dir_count);

enum key_kind { KEY_OF_ENTRIES, KEY_OF_LEASE };

/* Appends the server's key. */
void seal_key(const struct remote_config *config, const struct digest *name, enum key_kind kind,
              struct buffer *key);

/* Values of the same entry start alike, whichever host compiled it. */
enum { VALUE_TAG_BYTES = 16 };

/* False if it would be too large. */
bool seal_entry(const struct remote_config *config, const struct digest *name,
                const struct entry *entry, size_t toolkit_dir_count, struct buffer *value);

/* False if the value is not authentic. `*entry` stays NULL if it cannot move to this
 * request's toolkit. */
bool seal_open(const struct remote_config *config, const struct digest *name, struct span value,
               const struct request *request, struct entry **entry);
