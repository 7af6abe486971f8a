/* Collects the observations (observer.h) of a run that has ended, and makes its manifest of them.
 */
#pragma once

#include "client/runs/launcher/observer.h"

struct observation {
    struct map_node by_name;
    struct buffer record; /* a file_record, once it has been made */

    /* The rest is for files. */
    bool has_mark, has_hash; /* as the run saw them */
    struct file_mark mark;
    struct key hash;
    bool is_read, is_script, is_source;
    char name[];
};

struct run_manifest {
    struct run_observer observer;
    struct map by_name;
    VECTOR(struct observation *) all;
    struct map folders;     /* in which files were sought in vain */
    struct map by_contents; /* of the headers that may have #pragma once */
    struct buffer refusal;  /* a clause that says why the run cannot be stored, or nothing */
};

void run_manifest_init(struct run_manifest *manifest, const struct places *places);
void run_manifest_free(struct run_manifest *manifest);

/* The first reason stands. */
void run_manifest_refuse(struct run_manifest *manifest, const char *format, ...) PRINTF_LIKE(2);

/* Each adds an observation unless it is there already. `kind` is an OBSERVE_ prefix. */
struct observation *run_manifest_add(struct run_manifest *manifest, const char *kind,
                                     struct span text);
struct observation *run_manifest_add_path(struct run_manifest *manifest, const char *kind,
                                          struct span real_path);
/* `mark` is what the run found there, or NULL if that is not known. */
struct observation *run_manifest_add_file(struct run_manifest *manifest, struct span real_path,
                                          const struct file_mark *mark);
/* For an absent path, returns its highest folder that is absent too, which can stand for all the
 * headers that were sought in it. Otherwise returns the path. */
struct span run_manifest_shorten_absent(struct run_manifest *manifest, struct span real_path);
/* Adds what decides the real path of a file that has been added. */
void run_manifest_add_links(struct run_manifest *manifest, struct span real_path, bool is_regular);

/*
 * Adds an existing file whose links the run has resolved. GCC does so for each system header, and
 * then reads it by its real path. Where it can, this adds only that path, which a hit then checks
 * only once.
 */
void run_manifest_add_resolved(struct run_manifest *manifest, struct span real_path,
                               const struct file_mark *mark);

/* Whether a file or a folder of this path, as it is spelled in names, has been added. */
bool run_manifest_has_beneath(const struct run_manifest *manifest, struct span path);

/*
 * Observes the files, and refuses if one has changed since the run saw it. `on_read` gets the
 * contents of each file that the run has read, apart from programs, and may add more observations.
 */
typedef void read_file_callback(void *owner, const struct observation *file, struct span contents);
void run_manifest_read_files(struct run_manifest *manifest, read_file_callback *on_read,
                             void *owner);

/* Observes the rest, and appends the two lists of a lease_result. */
void run_manifest_finish(struct run_manifest *manifest, struct buffer *paths, struct buffer *files);
