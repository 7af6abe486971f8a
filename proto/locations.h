/* Where sockets and programs are, as both the daemon and its clients work it out. */
#pragma once

#include <sys/un.h>

#include "util/buffer.h"

/* Returns an environment variable, or NULL if it is unset or empty or the program is setuid. */
const char *environment_value(const char *name);

/* After su, or on another node of a cluster, a variable can name a folder that is another user's or
 * is not there. `path` may be NULL. */
bool is_own_folder(const char *path);

/* Daemons that run as services have their sockets in two folders: the system's, then the user's. */
enum { SERVICE_FOLDERS = 2 };
/* Appends a glob pattern for the sockets of folder 0 or 1. False if there is no such folder. */
bool service_socket_pattern(size_t folder, struct buffer *pattern);

/* How long clients wait for a daemon to come back. A daemon that is told to stop touches
 * SOCKET.lock, by which a client that was not connected can tell that it may be restarting. */
enum { RESTART_PATIENCE_MS = 5000 };
bool socket_is_restarting(const char *path);

/* False if the path is empty or too long for a Unix socket. */
bool socket_address(const char *path, struct sockaddr_un *address);

/* Sets `path` to `relative`, taken from the folder of the file `anchor`. True if it can be run. */
bool program_beside(struct buffer *path, const char *anchor, const char *relative);

/* Sets `path` to the helper program or library `name`, in the build folder or as installed. */
void helper_locate(struct buffer *path, const char *name);

/* Returns a path of the library or the executable that has this code. */
const char *own_file_path(void);

/* Sets `path` to $KCACHE_DAEMON, or to the kcached that was installed with this library or program,
 * even if the installation has been moved, or else to a name for PATH. */
void daemon_locate(struct buffer *path);

/* Fills `kept` with those variables of the NULL-terminated `names` that are set, and a NULL. */
void keep_environment(const char *const *names, char **kept);
