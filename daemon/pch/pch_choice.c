#include "daemon/pch/pch_choice.h"

static void on_checked(void *owner, enum verdict verdict);

static bool is_usable(const struct pch_option *option) {
    return !option->pch || option->pch->state == PCH_IS_READY;
}

static void try_options(struct pch_choice *choice) {
    for (; choice->next < choice->count; choice->next++) {
        const struct pch_option *option = &choice->options[choice->next];
        struct span manifest = option->pch ? option->pch->outcome->manifest
                                           : buffer_span(&option->pch_candidate->manifest);
        enum verdict verdict =
            is_usable(option) ? file_view_check(choice->view, manifest, true, on_checked, choice)
                              : VERDICT_DIFFERS;
        if (verdict == VERDICT_HOLDS)
            choice->chosen(choice, option);
        if (verdict != VERDICT_DIFFERS)
            return;
    }
    choice->chosen(choice, NULL);
}

static void on_checked(void *owner, enum verdict verdict) {
    struct pch_choice *choice = owner;
    if (verdict == VERDICT_HOLDS && is_usable(&choice->options[choice->next])) {
        choice->chosen(choice, &choice->options[choice->next]);
        return;
    }
    choice->next++;
    try_options(choice);
}

void pch_choice_start(struct pch_choice *choice, struct pch_cache *pch_cache,
                      const struct pch_asker *asker, struct file_view *view,
                      void (*chosen)(struct pch_choice *, const struct pch_option *)) {
    *choice = (struct pch_choice){.view = view, .chosen = chosen};
    choice->count = pch_cache_offer(pch_cache, asker, choice->options);
    try_options(choice);
}

void pch_choice_end(struct pch_choice *choice) {
    for (size_t i = 0; i < choice->count; i++)
        pch_option_release(&choice->options[i]);
    *choice = (struct pch_choice){0};
}
