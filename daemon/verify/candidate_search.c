#include "daemon/verify/candidate_search.h"

#include <assert.h>

enum verdict candidate_search_run(struct candidate_search *search) {
    enum verdict verdict = VERDICT_DIFFERS;
    while (verdict == VERDICT_DIFFERS && search->advance(search))
        verdict = search->check(search);
    return verdict;
}

void candidate_search_resume(void *search, enum verdict verdict) {
    assert(verdict != VERDICT_PENDING);
    if (verdict == VERDICT_DIFFERS)
        verdict = candidate_search_run(search);
    if (verdict != VERDICT_PENDING)
        ((struct candidate_search *)search)->on_ended(search, verdict);
}
