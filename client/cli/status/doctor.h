/* kcache doctor. doctor.c prints what the checks find. */
#pragma once

#include "client/cli/shared/output.h"

enum health { HEALTHY, DOUBTFUL, FAULTY };

struct examination {
    bool as_json;
    cJSON *findings;
    enum health worst;
    int driver_cuda; /* 1000 * major + 10 * minor; 0 without a driver */
    int gpu_count;
};

/* In the sentence of anything but good health, the cure follows the first "; ". */
void find(struct examination *examination, const char *check, enum health health,
          const char *format, ...) PRINTF_LIKE(4);

/* What can be seen without a daemon. */
void check_driver(struct examination *examination);
void check_sockets(struct examination *examination);

/* The daemon that this shell's compiles go to: its release, toolkit, sandbox and disk. */
void check_daemon(struct examination *examination);
