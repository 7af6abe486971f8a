/* This is inline and apart, as linking getpwnam into a static program gives a warning. */
#pragma once

#include <pwd.h>
#include <string.h>

#include "util/quantity.h"

/* Parses a user's name or number. Returns false for any other text. */
static inline bool parse_user(const char *text, uid_t *user) {
    const struct passwd *named = getpwnam(text);
    uint64_t number = 0;
    bool is_valid = named || strcmp(text, "0") == 0 || parse_count(text, (uid_t)-2, &number);
    *user = named ? named->pw_uid : (uid_t)number;
    return is_valid;
}
