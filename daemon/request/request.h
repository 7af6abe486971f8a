/* A client's compile message made canonical: all that decides the output, but for files. */
#pragma once

#include <sys/types.h>

#include "daemon/base/digest.h"
#include "proto/worker.h"

/* What the daemon adds to every request. */
struct request_context {
    struct span toolchain;       /* its identity, by content */
    struct span timed_toolchain; /* the same, and its headers' mtimes */
    struct span include_dirs;    /* list */
    struct span archs;           /* list */
    struct span build_id;        /* begins with that of its NVRTC */
    unsigned gpu_arch;
    uid_t user;
};

/* Starts the toolchain of a lent request. It is longer than the identity of any of the daemon's. */
#define LENT_TOOLCHAIN_PREFIX "a compiler that was brought by user "

/* Whether a job's toolchain is such, and if so whose, and what follows the user. */
bool lent_toolchain_read(struct span toolchain, uid_t *user, struct span *rest);

struct request {
    unsigned references;
    struct buffer canonical; /* an encoded job_message */
    struct job_message job;  /* points into `canonical` */
    struct key key;
    bool mtimes_count;
    bool wants_explanation, wants_upload;
    bool is_lent; /* a client compiles it, with its own NVRTC; the key then has the user in it */
    struct buffer notes; /* for the log of this request alone */
    struct buffer
        piece_paths; /* list: those of its in-memory headers, as many as one question takes */
    /* How often "/." stands before the toolkit's directories, so that NVRTC spells no file of
     * theirs like one in a directory that the request names. */
    size_t toolkit_dots;
    size_t place_count; /* as relocation.h has it */
};

/* On failure returns NULL, with a code and a sentence. */
struct request *request_new(struct span payload, const struct request_context *context,
                            enum failure *failure, struct buffer *problem);
/* A request like `model` for a job that was made from its job. */
struct request *request_derive(const struct request *model, const struct job_message *job);
/* Whether it could do without a toolkit of the daemon's. */
bool request_names_nvrtc(struct span payload);

struct request *request_ref(struct request *request);
void request_unref(struct request *request);

/* True if `path` is the daemon's to answer. It is then rewritten without the added dots. */
bool request_path_is_toolkits(const struct request *request, struct span include_dirs,
                              struct span *path);
