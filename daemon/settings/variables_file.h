/*
 * Reads a file of NAME=VALUE lines, in the form that both a shell and systemd's EnvironmentFile
 * take. The user units and the daemon that a client starts read the same file.
 */
#pragma once

#include "proto/wire.h"

struct assignment {
    struct span name;
    struct span value; /* as it is written, with its quotes */
    unsigned line;     /* on which it starts */
    unsigned lines_read;
};

enum assignment_result { ASSIGNMENT_FOUND, ASSIGNMENT_END, ASSIGNMENT_MALFORMED };

/* Takes the next assignment off `rest`. Pass the same `assignment` each time, zeroed at first. */
enum assignment_result assignment_next(struct span *rest, struct assignment *assignment);

/* Adds the words of `text` to the wire list `words`, with $NAME, ${NAME}, ${NAME:-TEXT} and ~/
 * replaced. A variable's value is never split. False, with a clause in `flaw`, if the text is
 * malformed. */
bool words_expand(struct span text, struct buffer *words, struct buffer *flaw);
