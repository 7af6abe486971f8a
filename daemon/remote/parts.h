/*
 * The outputs of a caller's job can take hundreds of megabytes. One value of that size would block
 * the server, and every lookup of the request would fetch it. So large outputs go to the server in
 * parts, each under a key of its own, and the entry's value has only a pointer to them. The parts
 * are fetched once the entry's manifest is known to hold. These calls block.
 */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/remote/redis.h"

enum transfer_outcome { TRANSFER_DONE, TRANSFER_TOO_LARGE, TRANSFER_REFUSED, TRANSFER_UNANSWERED };

/* Runs the commands that have been added. The reply to the first decides the outcome. */
enum transfer_outcome transfer_run(struct redis *redis);

bool parts_are_needed(const struct entry *entry);

/* Appends the encoded pointer, and adds to `sent_bytes`. `redis->problem` explains a failure. */
enum transfer_outcome parts_upload(struct redis *redis, const struct digest *name,
                                   struct span outputs, struct buffer *encoded, size_t *sent_bytes);

/* Appends the outputs. It is refused if a part has been evicted, or is damaged or forged. */
enum transfer_outcome parts_download(struct redis *redis, const struct digest *name,
                                     struct span encoded, struct buffer *outputs,
                                     size_t *fetched_bytes);
