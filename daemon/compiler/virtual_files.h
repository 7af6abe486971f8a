/* The file system as NVRTC sees it. files.c explains how. */
#pragma once

#include "proto/worker.h"

/* Finds out about one path. `file->contents` need only last until the next call. */
typedef void (*file_source)(const char *path, struct probed_message *file);

/* From now until files_end, all that NVRTC asks about files goes to `source`, once a path. */
void files_begin(const struct job_message *job, file_source source);
void files_end(void);

/* The first path that was there but could not be read, or NULL. */
const char *files_first_unreadable(void);

/* A sentence about the first opened header whose text cannot be compiled, or NULL. */
const char *files_problem(void);

/* For a file that decides the result although NVRTC is kept from reading it. Call it between
 * compiles. The contents last until files_end. */
struct probed_message files_look_at(const char *path);

/* Whether an output has the directory that NVRTC was told in place of the client's. */
bool files_shows_made_up_workdir(struct span output);

/* Visits the headers that NVRTC opened, in that order. */
void files_each_opened(void (*visit)(void *owner, struct span path, struct span contents,
                                     bool is_clients),
                       void *owner);

/* Appends all that has been found out, for the jobs that will use this one's precompiled header. */
void files_bequeath(struct buffer *legacy);
/* As if NVRTC had read those files in this job. False if one of them may be this job's own program.
 */
bool files_inherit(struct span legacy);
/* NVRTC is about to read them itself after all. */
void files_disinherit(void);

/* Whether NVRTC has opened an inherited file that, but for the PCH, #pragma once might have kept it
 * from. */
bool files_has_read_once_twice(void);
