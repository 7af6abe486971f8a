/*
 * Finds the first of several candidates whose manifest holds for a client. A candidate is anything
 * that has a manifest: an entry from memory, the store or the remote tier, or a precompiled header.
 * Checking a candidate may need an answer from the client, so the search can pause and resume.
 */
#pragma once

#include "daemon/verify/file_view.h"

/* Its owner embeds it, and keeps the candidates. */
struct candidate_search {
    /* Moves to the next candidate, as the current one (if any) differs. False if none is left. */
    bool (*advance)(struct candidate_search *search);

    /* Checks the current candidate. A pending verdict must come to candidate_search_resume. */
    enum verdict (*check)(struct candidate_search *search);

    /* Gets the result of a search that had paused. It may free the owner. */
    void (*on_ended)(struct candidate_search *search, enum verdict verdict);
};

/*
 * Returns VERDICT_HOLDS if the current candidate then holds, VERDICT_DIFFERS if no candidate does,
 * or VERDICT_PENDING if the search has paused. Running it again goes on with the next candidate.
 */
enum verdict candidate_search_run(struct candidate_search *search);

/*
 * A verdict_callback, whose owner is the struct candidate_search. With VERDICT_DIFFERS it also
 * starts a search whose result always comes to `on_ended`.
 */
void candidate_search_resume(void *search, enum verdict verdict);
