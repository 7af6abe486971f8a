/* A set of strings, for look-ups that must not scan a list. A zeroed set is empty. */
#pragma once

#include "util/map.h"

struct text_set {
    struct map map;
};

#define SCOPED_TEXT_SET(name) CLEANUP(text_set_free) struct text_set name = {0}

/* The set keeps a copy of the text. False if it already had that text. */
bool text_set_add(struct text_set *set, struct span text);
bool text_set_has(const struct text_set *set, struct span text);
void text_set_free(struct text_set *set);
