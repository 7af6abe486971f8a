/* What the drop-in keeps beside each nvJitLinkHandle. Like that, it is for one thread at a time. */
#pragma once

#include "client/dropin/jitlink/input.h"
#include "client/dropin/jitlink/step.h"
#include "client/lib/module.h"
#include "util/map.h"

struct linker {
    struct map_node node;
    void *handle;
    struct hooked_library *library;

    bool is_cacheable;         /* once false, every step is the real library's */
    enum input_work most_work; /* of the inputs so far */
    struct buffer history;     /* text that determines the link so far */
    struct buffer name;        /* for `kcache list` */
    struct buffer arch;

    /* Of struct step: the steps that were served. Those that have been replayed stay to the end,
     * because the library keeps pointers to their names. */
    struct buffer served;
    size_t replayed_count;
    int replay_result;      /* the first failure of a replay, after which the link is lost */
    kcache_module *outcome; /* of the last served step, while the real library is behind */

    /* For the summary, which counts a link once, however many steps it has. */
    bool has_steps, has_missed, is_counted;
    uint64_t saved_us, real_us;
};

/* Without memory it adds none, and the link is the real library's. */
struct linker *linker_add(void *handle, struct hooked_library *library);

/* NULL unless `handle`, which may be any word at all, is a link of that library. */
struct linker *linker_find(void *handle, const struct hooked_library *library);

/* Makes it impossible to find, so that the library can give out its handle again. */
void linker_forget(struct linker *linker);
void linker_free(struct linker *linker);

/* Has the real library perform the steps that were served. Returns `replay_result`. */
int linker_catch_up(struct linker *linker);
