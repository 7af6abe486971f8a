/*
 * The directives that a source starts with, which a precompiled header can stand for. Comments and
 * empty lines between them are left out wherever line numbers cannot matter, so that more sources
 * agree.
 */
#pragma once

#include "daemon/request/request.h"

struct preamble {
    struct buffer text;
    struct buffer
        ends; /* of size_t, ascending: where the text may be cut, each after an #include */
    struct key setting; /* of all else in the request that a PCH depends on */
};

/* False, leaving it empty, if this request can have no PCH. */
bool preamble_read(struct preamble *preamble, const struct request *request);
void preamble_free(struct preamble *preamble);

#define NO_COMMON_START SIZE_MAX

/* The longest cut of the preamble that `text` starts with too. */
size_t preamble_common_start(const struct preamble *preamble, struct span text);

/* The request that makes a PCH of the first `length` bytes. Its source is those, and a semicolon.
 */
struct request *preamble_request(const struct preamble *preamble, size_t length,
                                 const struct request *request);

/* Whether that request's PCH is for this job. It compares bytes, as a key can be collided on
 * purpose. */
bool preamble_is_served_by(const struct preamble *preamble, const struct job_message *job,
                           const struct job_message *maker);
