/* The listening socket: systemd's, or one made here. */
#pragma once

#include "proto/buffer.h"

struct listener {
    int socket;
    int lock; /* proves that the path is this daemon's; -1 for systemd's socket */
    char *path;
};

#define LISTENER_INIT                                                                              \
    { -1, -1, NULL }

/* A NULL `path` means this user's own socket. False, with a sentence, on failure. */
bool listener_open(struct listener *listener, const char *path, struct buffer *problem);

/* Removes the path too, unless it is systemd's. May be called twice. */
void listener_close(struct listener *listener);
