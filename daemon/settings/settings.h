/* kcached's command line. */
#pragma once

#include <sys/types.h>

#include "daemon/remote/config.h"

struct settings {
    char *socket_path;
    gid_t socket_group; /* or ANY_GROUP */
    char *cache_dir;
    char *toolkit;      /* NULL: search for one */
    const char *device; /* NULL: the first GPU, if any */
    unsigned jobs;
    uint64_t max_size;
    uint64_t memory_cache;
    unsigned compile_timeout_s;
    uint64_t compile_memory;
    uint64_t pch_memory;
    unsigned pch_threshold_ms;
    unsigned idle_exit_s; /* 0: never */
    unsigned drain_s;
    unsigned user_connections; /* 0: as many as the descriptor limit allows */
    unsigned user_compiles;
    uint64_t user_bytes;
    uint64_t user_store; /* or SIZE_NOT_SET */
    unsigned max_executors;
    unsigned executor_idle_s;
    struct buffer warm_users; /* of uid_t */
    uint64_t executor_modules;
    uint64_t user_gpu_memory, user_pinned_memory; /* or SIZE_NOT_SET */
    unsigned kernel_timeout_s;                    /* 0: none */
    struct remote_config remote;
    bool detaches;
    bool only_finds_toolkit;
};

#define SIZE_NOT_SET UINT64_MAX
#define ANY_GROUP ((gid_t)-1)

enum { EXIT_USAGE = 2 };

/* Exits after --help or --version, and on wrong usage. Paths come back absolute. */
void settings_read(struct settings *settings, int argc, char **argv);
void settings_free(struct settings *settings);
