#include "daemon/cache/checklists.h"

void checklists_init(struct checklists *checklists, size_t max_bytes) {
    *checklists = (struct checklists){.max_bytes = max_bytes};
    list_init(&checklists->by_age);
}

void checklists_clear(struct checklists *checklists) {
    map_clear(&checklists->by_key, map_node_free);
    checklists_init(checklists, checklists->max_bytes);
}

static void forget(struct checklists *checklists, struct checklist *checklist) {
    map_remove(&checklists->by_key, &checklist->node);
    list_remove(&checklist->age);
    checklists->bytes -= sizeof *checklist + checklist->paths.size;
    free(checklist);
}

const struct checklist *checklists_find(struct checklists *checklists,
                                        const struct checklist_key *key) {
    struct checklist *found =
        (struct checklist *)map_find(&checklists->by_key, span_of(key, sizeof *key));
    if (found) {
        list_remove(&found->age);
        list_append(&checklists->by_age, &found->age);
    }
    return found;
}

void checklists_forget(struct checklists *checklists, const struct checklist_key *key) {
    struct checklist *found = (struct checklist *)checklists_find(checklists, key);
    if (found)
        forget(checklists, found);
}

void checklists_remember(struct checklists *checklists, const struct checklist_key *key,
                         struct span paths, struct span stamps) {
    struct checklist *earlier = (struct checklist *)checklists_find(checklists, key);
    bool has_same_paths = earlier && span_equal(earlier->paths, paths);
    if ((has_same_paths && stamps_are_known(stamps, checklist_known(earlier))) ||
        paths.size > checklists->max_bytes / 4)
        return;
    struct checklist *checklist = must_alloc(sizeof *checklist + paths.size);
    checklist->key = *key;
    checklist->paths = span_of(memcpy(checklist + 1, paths.data, paths.size), paths.size);
    checklist->paths_key = key_of(paths);
    checklist->stamp_sets[0] = stamps_key_of(stamps);
    if (has_same_paths)
        memcpy(checklist->stamp_sets + 1, earlier->stamp_sets,
               (STAMP_SETS - 1) * sizeof(struct stamps_key));
    if (earlier)
        forget(checklists, earlier);
    map_insert(&checklists->by_key, &checklist->node, span_of(&checklist->key, sizeof *key));
    list_append(&checklists->by_age, &checklist->age);
    checklists->bytes += sizeof *checklist + paths.size;
    while (checklists->bytes > checklists->max_bytes)
        forget(checklists, CONTAINER_OF(list_pop(&checklists->by_age), struct checklist, age));
}
