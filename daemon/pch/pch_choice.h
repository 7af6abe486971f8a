/* Finds the first of the shelf's options whose manifest holds for a client. */
#pragma once

#include "daemon/pch/pch_cache.h"
#include "daemon/verify/candidate_search.h"

/* A zeroed one is idle. */
struct pch_choice {
    struct pch_option options[MOST_PCH_OPTIONS];
    size_t count, tried;
    struct candidate_search search;
    struct file_view *view;
    /* `option` is NULL if none holds. The view has just checked it, and it lasts until the end. */
    void (*chosen)(struct pch_choice *choice, const struct pch_option *option);
};

/* `chosen` may be called before this returns. */
void pch_choice_start(struct pch_choice *choice, struct pch_cache *pch_cache,
                      const struct pch_asker *asker, struct file_view *view,
                      void (*chosen)(struct pch_choice *, const struct pch_option *));

/* Unless it has chosen, the view must be reset or freed before the loop goes on. */
void pch_choice_end(struct pch_choice *choice);
