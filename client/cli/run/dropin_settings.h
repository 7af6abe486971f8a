/* The variables that put a program under the drop-in, for kcache run and kcache env. */
#pragma once

#include "client/cli/shared/output.h"

struct setting {
    const char *name;
    struct buffer value;
    enum setting_kind {
        SETTING_PLAIN,
        SETTING_LIBRARIES,
        SETTING_OPTIONS
    } kind; /* the last two add to a list */
};

struct dropin_settings {
    struct buffer folder; /* that holds the libraries and kcached-compile */
    struct setting items[5];
    size_t count;
};

/* KEEP_GOING, or the exit status after a report. */
int dropin_settings_find(struct dropin_settings *settings, bool turns_off_own_caches);
void dropin_settings_free(struct dropin_settings *settings);

/* The value, joined with what this process's environment has. */
void setting_append_joined(struct buffer *out, const struct setting *setting);

#define OWN_CACHES_FLAG "--no-framework-cache"
