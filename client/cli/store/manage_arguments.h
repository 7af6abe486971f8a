/* The command lines of list, rm, prune, clear, pin, unpin, verify, export and import. */
#pragma once

#include "proto/manage.h"

struct manage_arguments {
    const char *command;
    struct manage_message order; /* its lists point into these */
    struct buffer ids, archs;
    const char *file; /* a bundle */
    bool is_dry_run, as_json;
};

void manage_arguments_free(struct manage_arguments *arguments);

/* KEEP_GOING, or the exit status. `argv[0]` is one of those commands. */
int manage_arguments_read(struct manage_arguments *arguments, int argc, char **argv);

/* Whether the word is an id, or enough of its start. `digits` is it without blanks around it. */
bool read_id_start(const char *word, struct span *digits);
