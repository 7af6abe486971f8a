/*
 * What kcached-compile says to whoever started it, and its workers to the daemon. The first may
 * change between releases, as SERVER_READY carries the release. The second may only grow: a client
 * can lend a worker of its own release.
 */
#pragma once

#include "proto/messages.h"

/* Part of every key. Raise it when kcached-compile would give another result for the same job. */
#define COMPILER_REVISION "2"

/* NVRTC trims these off an option, so options read from the lines of a file work. */
#define BLANKS " \t\r\n\v\f"

/* The id of a lent worker that makes a PCH. Nobody kills it, and it may outlive the program. */
enum { BACKGROUND_WORKER = 0 };

/* The fork server's control socket. */
enum { COMPILER_CONTROL_FD = 3 };

enum compiler_message_type {
    /* On the control socket. A frame's id names the worker. */
    SERVER_READY = 128, /* ready_message; or MESSAGE_ERROR, and the server leaves */
    SERVER_SPAWN,       /* no fields; the descriptor is the new worker's socket */
    SERVER_KILL,        /* no fields */
    SERVER_EXITED,      /* exited_message */

    /* On a worker's socket. A worker ends its one job with RESULT or MESSAGE_ERROR. The id of that
     * frame is the processor time that the job took, in microseconds, or 0 if that is not known. */
    WORKER_JOB,    /* job_message */
    WORKER_PROBE,  /* probe_message */
    WORKER_FILE,   /* probed_message */
    WORKER_RESULT, /* module_body */
    WORKER_CLAIM,  /* no fields; the first word of a worker that a client lends */
    /* Only with the daemon's own workers. Before JOB, with a memfd; and as the result of making
       one. */
    WORKER_PCH,          /* pch_message */
    WORKER_PCH_REJECTED, /* no fields; before the result of a job that did without after all */
};

/* Fills in the environment of kcached-compile. Variables such as NVRTC_APPEND_FLAGS would change
 * the output behind the key's back. */
enum { COMPILER_VARIABLES = 4 };
void compiler_environment(char *kept[COMPILER_VARIABLES]);

/* Exit statuses of a worker that cannot send an error. */
enum { WORKER_EXIT_BROKEN = 70, WORKER_EXIT_MEMORY = 71, WORKER_EXIT_SANDBOX = 72 };

struct ready_message {
    struct span release;
    struct span nvrtc_version;
    struct span build_id; /* of NVRTC, its built-ins, nvJitLink and the device runtime */
    struct span archs;    /* list of strings: "75", "80" */
    uint64_t has_pch;
    struct span pch_problem; /* a sentence, if the self-test could not make or use one */
};

struct exited_message {
    uint64_t wait_status;
};

/* A request as the daemon made it canonical. These bytes are what the cache compares. */
struct job_message {
    struct span toolchain;
    struct span source;
    struct span name;
    struct span arch;
    struct span options;
    struct span headers;
    struct span name_expressions;
    struct span workdir; /* only where it reaches the output */
    struct span shell_workdir;
    uint64_t flags; /* enum compile_flag, and JOB_LINKS_ITSELF */
    struct span link_inputs;
};

enum {
    JOB_LINKS_ITSELF = 1 << 16 /* -dlink */
};

static inline bool job_is_link(const struct job_message *job) {
    return job->link_inputs.size > 0 || (job->flags & COMPILE_CLIENTS_LINK);
}

/* A precompiled header: NVRTC's image, and then the worker's notes. */
struct pch_message {
    uint64_t is_to_be_made; /* `size` is then the room that there is */
    uint64_t image_size;
    uint64_t size;
};

#define PCH_HEAP_BYTES (2ULL << 30)

/* In the name of the program that makes a PCH, so that an output which has that name can be told.
 */
#define PCH_PROGRAM_MARK "kcachePreambleOnly"

struct probe_message {
    struct span path;
};

enum { DEVICE_OF_CLIENT_FILES = 1, DEVICE_OF_CLIENT_DIRECTORIES, DEVICE_OF_TOOLKIT };

struct probed_message {
    uint64_t state; /* enum file_state */
    uint64_t device;
    union {
        uint64_t inode;
        uint64_t absent_prefix; /* FILE_ABSENT: the length of a folder that is absent too, or 0 */
    };
    uint64_t mtime;
    struct span contents;
};

extern const struct schema ready_schema, exited_schema, job_schema, probe_schema, probed_schema,
    pch_schema;
