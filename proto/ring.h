/*
 * The memory that a client shares with its executor. Each queue has a ring, a circular buffer of
 * commands, and each client has a mailbox. These layouts are part of the wire protocol.
 *
 * A position counts the bytes ever written to a ring. The client advances `submitted`, and the
 * queue's thread in the executor advances `finished` once the GPU is done. Bytes between the two
 * are never overwritten, so a client can hand them to another executor. No lock spans the two
 * processes: each side sleeps on a futex, and the other wakes it only if it is asleep.
 *
 * The client can write any of this memory at any time. The executor therefore keeps its own
 * positions, and copies a command out before it checks the command.
 */
#pragma once

#include <stdatomic.h>

#include "util/io.h"

enum {
    RING_BYTES = 256 << 10,
    STAGING_BYTES = 2 << 20,
    MAILBOX_OUTPUT_BYTES = 1 << 20,
    SENTENCE_BYTES = 2048,
    MOST_ARGUMENT_BYTES = 32764,
    CACHE_LINE = 64,
    SHARED_PAGE = 4096,
};

struct queue_memory {
    _Alignas(CACHE_LINE) _Atomic uint64_t submitted;
    _Alignas(CACHE_LINE) _Atomic uint32_t executor_sleeps; /* a futex */

    _Alignas(CACHE_LINE) _Atomic uint64_t finished;
    _Atomic uint64_t timed_ns; /* the result of the latest COMMAND_STOP_TIMER */
    /* The enum failure of the first command that was refused. The client clears it. */
    _Atomic uint32_t refusal;

    _Alignas(CACHE_LINE) _Atomic uint64_t wake_at; /* the lowest position awaited, or 0 */
    _Atomic uint32_t wakeups;                      /* a futex */

    _Alignas(CACHE_LINE) char refusal_text[SENTENCE_BYTES];
    _Alignas(SHARED_PAGE) char ring[RING_BYTES];
    char staging[STAGING_BYTES]; /* pinned, for copies from and to ordinary memory */
};

enum command_type {
    COMMAND_LAUNCH = 1,
    COMMAND_UPLOAD = 2,
    COMMAND_DOWNLOAD = 3,
    COMMAND_COPY = 4,
    COMMAND_FILL = 5,
    /* The client waits for this position, so later commands must not delay its report. */
    COMMAND_MARK = 6,
    COMMAND_START_TIMER = 7,
    COMMAND_STOP_TIMER = 8,
};

enum { COMMAND_IS_COOPERATIVE = 1 };

struct command_header {
    uint16_t type;
    uint16_t flags;
    uint32_t size; /* of the whole command; a multiple of eight */
};

/* The packed arguments follow it. */
struct launch_command {
    struct command_header header;
    uint32_t module; /* a slot */
    uint32_t kernel; /* an index in the module's table */
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t cluster[3]; /* zeros for none */
    uint32_t shared_bytes;
    uint32_t deadline_ms;
    uint32_t args_size;
};

#define STAGING_SLOT UINT32_MAX

struct memory_command {
    struct command_header header;
    uint64_t address; /* on the GPU; of a copy, the target */
    uint64_t bytes;
    union {
        uint64_t host_offset; /* UPLOAD, DOWNLOAD */
        uint64_t source;      /* COPY */
        uint64_t pattern;     /* FILL */
    };
    uint32_t host_slot; /* or STAGING_SLOT */
    uint32_t pattern_size;
};

enum { MOST_COMMAND_BYTES = sizeof(struct launch_command) + MOST_ARGUMENT_BYTES + 4 };

enum mailbox_state {
    MAILBOX_RUNNING = 0,
    /* The executor has ended, after finishing every command of this client's that it took. */
    MAILBOX_RETIRED = 1,
    MAILBOX_FAILED = 2,
};

/* Kernels' printed text, and why the executor ended. It stays readable after that end. */
struct mailbox {
    _Atomic uint32_t state;
    _Atomic uint64_t final_output; /* where in `output` the text written at shutdown starts */
    _Alignas(CACHE_LINE) _Atomic uint64_t output_written;
    _Atomic uint64_t output_dropped;
    _Alignas(CACHE_LINE) _Atomic uint64_t output_taken;
    _Alignas(CACHE_LINE) char reason[SENTENCE_BYTES];
    _Alignas(SHARED_PAGE) char output[MAILBOX_OUTPUT_BYTES];
};

/* These copies wrap at the end of a ring of `capacity` bytes, which `size` must not exceed. */
void ring_write(char *ring, size_t capacity, uint64_t position, const void *bytes, size_t size);
void ring_read(const char *ring, size_t capacity, uint64_t position, void *bytes, size_t size);

/* One step of a busy wait that has lasted `waited_us`. All but the first steps yield the core. */
void spin_once(uint64_t waited_us);

/* The client's side. */
void ring_submit(struct queue_memory *memory, uint64_t position);
/* Returns when `position` is finished or at `until_us`, but may also return early. The result is
 * true if a signal has ended the wait. */
bool ring_await_finish(struct queue_memory *memory, uint64_t position, uint64_t until_us,
                       bool spins_first);

/* The executor's side. */
void ring_finish(struct queue_memory *memory, uint64_t position);
void ring_wake_client(struct queue_memory *memory);
/* Sleeps while `submitted` is `position`, for `most_us` at most, or with no limit if that is 0. */
void ring_await_submit(struct queue_memory *memory, uint64_t position, uint64_t most_us);
void ring_wake_executor(struct queue_memory *memory);

/* Returns a zeroed memfd whose size is sealed, so that no access can raise SIGBUS; or -1. */
int shared_memory_create(const char *name, size_t size);

/* Maps such a memfd, at `place` unless that is NULL. Returns NULL with errno on failure; EINVAL
 * means that `fd` is too short or not sealed. */
void *shared_memory_map(int fd, size_t size, void *place, int more_flags);
