/* The settings of a daemon that a client has started, for which nobody typed a command line. */
#pragma once

#include "proto/wire.h"

/* Flags from one place. */
struct user_flags {
    char *origin;        /* names that place in messages */
    struct buffer words; /* a wire list */
};

enum { FLAGS_OF_FILE, FLAGS_OF_VARIABLE, USER_FLAG_SOURCES };

/* Reads the user's file and $KCACHED_OPTIONS into the zeroed `flags`. The file's other lines become
 * variables of this process, unless those are set. False, with a sentence in `problem`, if either
 * is malformed. Free the flags in any case. */
bool user_settings_read(struct user_flags flags[USER_FLAG_SOURCES], struct buffer *problem);
void user_flags_free(struct user_flags *flags);
