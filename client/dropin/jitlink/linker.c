#include "client/dropin/jitlink/linker.h"

#include <stdlib.h>

#include "client/dropin/arithmetic.h"
#include "client/dropin/jitlink/library.h"
#include "client/dropin/locks.h"
#include "util/io.h"

static struct map linkers;

struct linker *linker_add(void *handle, struct hooked_library *library) {
    struct linker *linker = calloc(1, sizeof *linker);
    if (!linker)
        return NULL;
    linker->handle = handle;
    linker->library = library;
    lock_take(LOCK_LINKERS);
    map_insert(&linkers, &linker->node, span_of(&linker->handle, sizeof handle));
    lock_release(LOCK_LINKERS);
    return linker;
}

struct linker *linker_find(void *handle, const struct hooked_library *library) {
    lock_take(LOCK_LINKERS);
    struct map_node *node = map_find(&linkers, span_of(&handle, sizeof handle));
    while (node && CONTAINER_OF(node, struct linker, node)->library != library)
        node = map_find_next(node);
    lock_release(LOCK_LINKERS);
    return node ? CONTAINER_OF(node, struct linker, node) : NULL;
}

void linker_forget(struct linker *linker) {
    lock_take(LOCK_LINKERS);
    map_remove(&linkers, &linker->node);
    lock_release(LOCK_LINKERS);
}

static size_t served_count(const struct linker *linker) {
    return linker->served.size / sizeof(struct step);
}

static struct step *served_step(const struct linker *linker, size_t index) {
    return (struct step *)linker->served.data + index;
}

void linker_free(struct linker *linker) {
    for (size_t i = 0; i < served_count(linker); i++)
        step_free(served_step(linker, i));
    buffer_free(&linker->served);
    buffer_free(&linker->history);
    buffer_free(&linker->name);
    buffer_free(&linker->arch);
    kcache_module_free(linker->outcome);
    free(linker);
}

int linker_catch_up(struct linker *linker) {
    CLEANUP(arithmetic_restore) const struct arithmetic callers = arithmetic_use_default();
    uint64_t started_us = monotonic_us();
    while (linker->replay_result == NVJITLINK_SUCCESS &&
           linker->replayed_count < served_count(linker))
        linker->replay_result =
            step_replay(served_step(linker, linker->replayed_count++), linker->handle);
    kcache_module_free(linker->outcome);
    linker->outcome = NULL;
    linker->real_us += monotonic_us() - started_us;
    return linker->replay_result;
}
