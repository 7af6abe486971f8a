/* Answers the daemon's questions about files, for one call. */
#pragma once

#include "client/lib/files/frozen.h"
#include "client/lib/files/pieces.h"
#include "client/lib/files/roots.h"
#include "proto/revalidation.h"

/* A zeroed struct has no frozen folders, roots or pieces. */
struct files {
    struct frozen *frozen;     /* or NULL */
    struct buffer workdir;     /* if there are frozen folders */
    const struct roots *roots; /* or NULL */
    struct map pieces;         /* of struct piece */
    struct buffer name;
};

void files_begin(struct files *files, struct frozen *frozen);
void files_end(struct files *files);

/* Appends a list of file_record, for as many of the paths as one answer takes. */
void files_answer(struct files *files, const struct question_message *question,
                  struct buffer *records);

/* Appends a stamp for each path and, if `frozen` is not NULL and any path is, a byte for each. */
void files_stamp_query(struct files *files, struct span paths, struct buffer *stamps,
                       struct buffer *frozen);

bool files_is_frozen(struct files *files, struct span path);
