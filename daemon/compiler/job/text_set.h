/* Sets of strings: a hash set, and literals such as "a|b|c" that list a few fixed choices. */
#pragma once

#include "util/map.h"

/* A zeroed set is empty. */
struct text_set {
    struct map map;
};

#define SCOPED_TEXT_SET(name) CLEANUP(text_set_free) struct text_set name = {0}

/* The set keeps a copy of the text. Returns false if the set already had that text. */
bool text_set_add(struct text_set *set, struct span text);
bool text_set_has(const struct text_set *set, struct span text);
void text_set_free(struct text_set *set);

bool equals_any(struct span text, const char *choices);
bool contains_any(struct span text, const char *choices);
bool starts_with_any(struct span text, const char *choices);
