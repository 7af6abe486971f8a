/*
 * A source's preamble is the run of preprocessor directives that the source starts with. It is the
 * part that a precompiled header (PCH) can replace. Its text omits comments and empty lines
 * wherever line numbers cannot matter, so that more sources have the same preamble.
 *
 * A PCH covers a prefix of a preamble. It serves any job whose preamble has that prefix and whose
 * setting is the same. The setting is everything else that the PCH depends on: the toolchain, the
 * options, the in-memory headers, the program's folder and so on.
 */
#pragma once

#include "daemon/request/request.h"
#include "util/vector.h"

struct preamble {
    struct buffer text;
    /* The lengths of the prefixes that a PCH may cover, ascending. Each ends outside any #if, after
     * a new #include. The length 0 stands for the pre-included headers alone. */
    VECTOR(size_t) ends;
    struct key setting; /* a hash of the setting */
};

/* Fills a zeroed preamble. If the request can have no PCH, leaves it empty and returns false. */
bool preamble_read(struct preamble *preamble, const struct request *request);
void preamble_free(struct preamble *preamble);

#define NO_COMMON_START SIZE_MAX

/* Returns the greatest of `ends` up to which `text` equals the preamble, or NO_COMMON_START. */
size_t preamble_common_start(const struct preamble *preamble, struct span text);

/* Returns a new request, which makes a PCH. Its source is the first `length` bytes and a ";". */
struct request *preamble_request(const struct preamble *preamble, size_t length,
                                 const struct request *request);

/* Whether the PCH that `pch_job` made can serve `job`, whose preamble this is. The settings are
 * compared as bytes, because a client could make their hashes collide. */
bool preamble_is_served_by(const struct preamble *preamble, const struct job_message *job,
                           const struct job_message *pch_job);
