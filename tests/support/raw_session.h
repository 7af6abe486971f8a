/* An executor's client without the library, for tests that send what it never would. */
#pragma once

#include "proto/launch.h"
#include "proto/ring.h"
#include "tests/support/raw_client.h"

struct raw_session {
    struct channel *executor;
    struct mailbox *mailbox;
    struct queue_memory *queue; /* in slot 0 */
    uint64_t submitted;
};

struct raw_session raw_session_open(const struct daemon *daemon);

struct raw_reply {
    struct error_message error; /* with no code on success */
    struct resource_message message;
    int fd; /* closed when the test ends */
};

struct raw_reply raw_session_ask(struct raw_session *tenant, uint16_t type,
                                 const struct schema *schema, const void *message, int fd);
#define RAW_ASK(tenant, type, fd, ...)                                                             \
    raw_session_ask(tenant, type, &resource_schema, &(struct resource_message){__VA_ARGS__}, fd)

/* Submits these bytes and waits for their end. Returns the refusal's text, or "". */
const char *raw_session_run(struct raw_session *tenant, const void *command, size_t size);
