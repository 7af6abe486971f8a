#include "daemon/compiler/text_set.h"

#include "daemon/base/alloc.h"

struct member {
    struct map_node node;
    char text[];
};

bool text_set_add(struct text_set *set, struct span text) {
    if (text_set_has(set, text))
        return false;
    struct member *member = must_alloc(sizeof *member + text.size);
    memcpy(member->text, text.data, text.size);
    map_insert(&set->map, &member->node, span_of(member->text, text.size));
    return true;
}

bool text_set_has(const struct text_set *set, struct span text) {
    return map_find(&set->map, text) != NULL;
}

void text_set_free(struct text_set *set) {
    map_clear(&set->map, map_node_free);
}
