/* A client of an executor that bypasses the library, to send what the library never would. */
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

struct raw_reply raw_session_ask(struct raw_session *session, uint16_t type,
                                 const struct schema *schema, const void *message, int fd);
#define RAW_ASK(session, type, fd, ...)                                                            \
    raw_session_ask(session, type, &resource_schema, &(struct resource_message){__VA_ARGS__}, fd)

/* Submits the command and waits until it is finished. Returns the refusal's text, or "". */
const char *raw_session_run(struct raw_session *session, const void *command, size_t size);
