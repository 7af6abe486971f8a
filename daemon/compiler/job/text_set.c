#include "daemon/compiler/job/text_set.h"

#include "util/alloc.h"

bool text_set_add(struct text_set *set, struct span text) {
    if (text_set_has(set, text))
        return false;
    struct map_node *node = must_alloc(sizeof *node + text.size);
    map_insert(&set->map, node, span_of(memcpy(node + 1, text.data, text.size), text.size));
    return true;
}

bool text_set_has(const struct text_set *set, struct span text) {
    return map_find(&set->map, text) != NULL;
}

void text_set_free(struct text_set *set) {
    map_clear(&set->map, map_node_free);
}

bool equals_any(struct span text, const char *choices) {
    for (struct span rest = span_text(choices); rest.size > 0;) {
        if (span_equal(text, span_cut(&rest, '|')))
            return true;
    }
    return false;
}

bool contains_any(struct span text, const char *choices) {
    for (struct span rest = span_text(choices); rest.size > 0;) {
        struct span choice = span_cut(&rest, '|');
        if (memmem(text.data, text.size, choice.data, choice.size))
            return true;
    }
    return false;
}

bool starts_with_any(struct span text, const char *choices) {
    for (struct span rest = span_text(choices); rest.size > 0;) {
        if (span_starts_with(text, span_cut(&rest, '|')))
            return true;
    }
    return false;
}
