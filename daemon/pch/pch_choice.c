#include "daemon/pch/pch_choice.h"

#define CHOICE_OF(search) CONTAINER_OF(search, struct pch_choice, search)

static const struct pch_option *current_option(const struct pch_choice *choice) {
    return &choice->options[choice->tried - 1];
}

static bool is_usable(const struct pch_option *option) {
    return !option->pch || option->pch->state == PCH_IS_READY;
}

static bool advance(struct candidate_search *search) {
    return CHOICE_OF(search)->tried++ < CHOICE_OF(search)->count;
}

static enum verdict check(struct candidate_search *search) {
    const struct pch_option *option = current_option(CHOICE_OF(search));
    if (!is_usable(option))
        return VERDICT_DIFFERS;
    struct span manifest = option->pch ? option->pch->outcome->manifest
                                       : buffer_span(&option->pch_candidate->manifest);
    return file_view_check(CHOICE_OF(search)->view, manifest, true, candidate_search_resume,
                           search);
}

/* A PCH can be given up while the client answers for its manifest. */
static void on_search_ended(struct candidate_search *search, enum verdict verdict) {
    struct pch_choice *choice = CHOICE_OF(search);
    if (verdict == VERDICT_HOLDS && !is_usable(current_option(choice)))
        candidate_search_resume(search, VERDICT_DIFFERS);
    else
        choice->chosen(choice, verdict == VERDICT_HOLDS ? current_option(choice) : NULL);
}

void pch_choice_start(struct pch_choice *choice, struct pch_cache *pch_cache,
                      const struct pch_asker *asker, struct file_view *view,
                      void (*chosen)(struct pch_choice *, const struct pch_option *)) {
    *choice = (struct pch_choice){
        .search = {advance, check, on_search_ended}, .view = view, .chosen = chosen};
    choice->count = pch_cache_offer(pch_cache, asker, choice->options);
    candidate_search_resume(&choice->search, VERDICT_DIFFERS);
}

void pch_choice_end(struct pch_choice *choice) {
    for (size_t i = 0; i < choice->count; i++)
        pch_option_release(&choice->options[i]);
    *choice = (struct pch_choice){0};
}
