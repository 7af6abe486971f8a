/*
 * kcached-compile is a fork server: it loads NVRTC once, and forks a worker for each job. Whoever
 * started it, the daemon or the drop-in, commands it over a control socket. Those messages may
 * change between releases, as SERVER_READY names the release.
 *
 * Each worker talks to the daemon over a socket of its own. Those messages may only be added to,
 * because a client can lend the daemon a worker of another release.
 */
#pragma once

#include "proto/messages.h"

/* Part of every key. Raise it when kcached-compile would give another result for the same job. */
#define COMPILER_REVISION "2"

/* The characters that NVRTC trims from both ends of an option. */
#define BLANKS " \t\r\n\v\f"

/* The id of a lent worker that makes a PCH. It is not killed when its program ends. */
enum { BACKGROUND_WORKER = 0 };

/* The fork server inherits its control socket as this descriptor. */
enum { COMPILER_CONTROL_FD = 3 };

enum compiler_message_type {
    /* On the control socket. A frame's id is the id of a worker. */
    SERVER_READY = 128, /* from the server: ready_message. If it cannot start: MESSAGE_ERROR */
    SERVER_SPAWN,       /* to the server: no fields; the descriptor is the new worker's socket */
    SERVER_KILL,        /* to the server: no fields */
    SERVER_EXITED,      /* from the server: exited_message */

    /* On a worker's socket. A worker ends its one job with RESULT or MESSAGE_ERROR. The id of that
     * frame is the processor time that the job took, in microseconds, or 0 if that is not known. */
    WORKER_JOB,    /* to the worker: job_message */
    WORKER_PROBE,  /* from the worker: probe_message; it then waits for FILE */
    WORKER_FILE,   /* to the worker: probed_message */
    WORKER_RESULT, /* from the worker: module_body */
    WORKER_CLAIM,  /* from a lent worker, first of all: no fields; it is ready for JOB */
    /* pch_message. Before JOB, it brings the memfd of a PCH to use or to make. A worker that has
     * made the PCH sends it in place of RESULT. */
    WORKER_PCH,
    WORKER_PCH_REJECTED, /* from the worker, before RESULT: no fields; it did not use the PCH */
};

/* Fills in the environment for kcached-compile, which inherits almost nothing. A variable such as
 * NVRTC_APPEND_FLAGS would change the output without changing the key. */
enum { COMPILER_VARIABLES = 4 };
void compiler_environment(char *kept[COMPILER_VARIABLES]);

/* Exit statuses of a worker that cannot send an error. */
enum { WORKER_EXIT_BROKEN = 70, WORKER_EXIT_MEMORY = 71, WORKER_EXIT_SANDBOX = 72 };

struct ready_message {
    struct span release;
    struct span nvrtc_version;
    struct span build_id; /* of NVRTC, its built-ins, nvJitLink and the device runtime */
    struct span archs;    /* list of strings, such as "75" and "80" */
    uint64_t has_pch;
    struct span pch_problem; /* why the self-test could not make or use a PCH, if it could not */
};

struct exited_message {
    uint64_t wait_status;
};

/* A compile_message in canonical form. Its encoded bytes are what the cache compares. */
struct job_message {
    struct span toolchain; /* the identity of the compiler and its headers */
    struct span source;
    struct span name;
    struct span arch;
    struct span options;
    struct span headers;
    struct span name_expressions;
    struct span workdir; /* empty unless the output depends on it */
    struct span shell_workdir;
    uint64_t flags; /* enum compile_flag, and JOB_LINKS_ITSELF */
    struct span link_inputs;
};

/* The options had -dlink, so the worker links what it has compiled. */
enum { JOB_LINKS_ITSELF = 1 << 16 };

static inline bool job_is_link(const struct job_message *job) {
    return job->link_inputs.size > 0 || (job->flags & COMPILE_CLIENTS_LINK);
}

/* Describes the memfd of a precompiled header (PCH): NVRTC's image, then the worker's notes. */
struct pch_message {
    uint64_t is_to_be_made; /* the memfd is empty, and `size` is the most that it may hold */
    uint64_t image_size;
    uint64_t size;
};

#define PCH_HEAP_BYTES (2ULL << 30)

/* Part of the name of the program that makes a PCH, to reveal any output that uses that name. */
#define PCH_PROGRAM_MARK "kcachePreambleOnly"

/* Asks what is at a path. A worker is sandboxed, and cannot open headers by itself. */
struct probe_message {
    struct span path;
};

enum { DEVICE_OF_CLIENT_FILES = 1, DEVICE_OF_CLIENT_DIRECTORIES, DEVICE_OF_TOOLKIT };

/* A client's file gets a made-up device and inode, so no result depends on the real ones. */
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
