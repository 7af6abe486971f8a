/* The command lines of list, rm, prune, clear, pin, unpin and verify. */
#pragma once

#include "proto/manage.h"

struct manage_arguments {
    const char *command;
    struct manage_message order; /* its ids point into `ids` */
    struct buffer ids;
    bool is_dry_run, as_json;
};

void manage_arguments_free(struct manage_arguments *arguments);

/* KEEP_GOING, or the exit status. `argv[0]` is one of those commands. */
int manage_arguments_read(struct manage_arguments *arguments, int argc, char **argv);
