/* The listening socket: systemd's, or one made here. */
#pragma once

#include "daemon/settings/settings.h"

struct listener {
    int socket;
    int lock; /* proves that the path is this daemon's; -1 for systemd's socket */
    char *path;
};

#define LISTENER_INIT                                                                              \
    { -1, -1, NULL }

/* False, with a sentence, on failure. */
bool listener_open(struct listener *listener, const struct settings *settings,
                   struct buffer *problem);

/* Leaves the path, unless it is systemd's, to the next daemon. May be called twice. */
void listener_stop(struct listener *listener);
/* For RESTART_PATIENCE_MS from now, new clients that find no socket wait for the next daemon. */
void listener_note_restart(const struct listener *listener);
void listener_close(struct listener *listener);
