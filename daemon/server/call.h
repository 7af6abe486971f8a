/* A request between its arrival and its reply. Each kind embeds this. */
#pragma once

#include "daemon/server/reply.h"

struct call {
    struct map_node by_id;
    struct list node;
    struct connection *connection;
    struct server *server;
    uint32_t id;
    bool is_awaited; /* by a drain */
    size_t charged_bytes;
    uint64_t memory_clearings;             /* when it began to look for entries */
    struct file_view *view;                /* if the call asks about files */
    struct manifest_check *manifest_check; /* likewise */
    void (*destroy)(struct call *call);    /* drops all that it waits for, and frees it */
};

void call_begin(struct call *call, struct connection *connection, uint32_t id,
                void (*destroy)(struct call *));

/* Counts bytes that it holds among its user's, until it ends. */
void call_charge(struct call *call, size_t bytes);

/* Call before looking for entries. Then have the memory cache keep the one that is served, unless
 * it may have been removed meanwhile. */
void call_begin_lookup(struct call *call);
void call_keep_entry(struct call *call, struct entry *entry);

/* Of the current toolchain, if there is one. */
struct toolchain_copy call_copy_toolchain(const struct call *call);

#define UNKNOWN_FEATURE                                                                            \
    "the request is malformed, or uses a feature that this daemon (" KCACHE_RELEASE                \
    ") lacks; upgrade or restart kcached"

/* Each of these ends the call and frees it. */
void call_end(struct call *call);
void call_reply(struct call *call, uint16_t type, const struct schema *schema, const void *message);
void call_fail(struct call *call, enum failure code, const char *message);
/* Deletes the report. */
void call_reply_json(struct call *call, cJSON *report);
/* With the module or the failure that the entry holds. */
void call_reply_entry(struct call *call, const struct entry *entry,
                      struct reply_options reply_options);

void attach_call_start(struct connection *connection, const struct frame *frame);
void compile_call_start(struct connection *connection, const struct frame *frame);
/* The bytes that such a call holds from its start. */
size_t compile_call_cost(const struct frame *frame);
void import_call_start(struct connection *connection, const struct frame *frame);
void manage_call_start(struct connection *connection, const struct frame *frame);
void open_call_start(struct connection *connection, const struct frame *frame);
void status_call_start(struct connection *connection, const struct frame *frame);
