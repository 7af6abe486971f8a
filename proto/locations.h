/* Where sockets and programs are, as both the daemon and its clients work it out. */
#pragma once

#include <sys/un.h>

#include "util/buffer.h"

/* An environment variable, or NULL if it is unset, empty or not to be trusted (setuid). */
const char *environment_value(const char *name);

/*
 * Appends the socket path of this user's own daemon. Shells that would lead a daemon to another
 * GPU, toolkit or cache folder get another path, so that no one inherits a stranger's choice.
 * With `create`, makes the directory. Returns 0 or -errno: -EPERM if the directory is not private.
 */
int user_socket_path(struct buffer *path, bool create);

/* What a failure of user_socket_path means, as a clause. */
const char *user_socket_problem(int result);

/* The folders with a socket for each GPU's service: the system's, then this user's. */
enum { SERVICE_FOLDERS = 2 };
/* Appends a glob pattern for the sockets in one of them. False if there is no such folder. */
bool service_socket_pattern(size_t folder, struct buffer *pattern);

/* How long clients wait for a daemon to come back. One that is told to stop touches SOCKET.lock,
 * which is how a client that was not connected to it knows. */
enum { RESTART_PATIENCE_MS = 5000 };
bool socket_is_restarting(const char *path);

/* False if the path is empty or too long for a Unix socket. */
bool socket_address(const char *path, struct sockaddr_un *address);

/* Appends `relative` as seen from the directory of the file `anchor`; true if that can be run. */
bool program_beside(struct buffer *path, const char *anchor, const char *relative);

/* Sets `path` to that of a file that comes with this program, in the build folder or installed. */
void helper_locate(struct buffer *path, const char *name);

/* Fills `kept` with those variables of the NULL-terminated `names` that are set, and a NULL. */
void keep_environment(const char *const *names, char **kept);
