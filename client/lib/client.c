#include "client/lib/client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/lib/autostart.h"
#include "client/lib/base/deadline.h"
#include "client/lib/revalidation.h"
#include "proto/limits.h"
#include "proto/locations.h"

enum {

    /* A start fails while another process's is under way, or while the last daemon is leaving. */
    START_PATIENCE_MS = 1000,
    RETRY_PAUSE_MS = 20,
    LONGEST_DRAIN_MS = 10 * 60 * 1000,
};

kcache_client *client_new(const char *socket_path, bool may_start, uint32_t timeout_ms) {
    size_t path_size = socket_path ? strlen(socket_path) + 1 : 0;
    kcache_client *client = calloc(1, sizeof *client + path_size);
    if (!client)
        return NULL;
    client->socket_path = socket_path ? memcpy(client + 1, socket_path, path_size) : NULL;
    client->may_start = may_start && !socket_path;
    client->timeout_ms = timeout_ms;
    return client;
}

static ino_t inode_of(int socket) {
    struct stat status;
    return fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

struct connection *connection_new(int socket) {
    CLEANUP(fd_close) int fd = fd_above_standard(socket);
    struct connection *connection = fd < 0 ? NULL : malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){
        .next_id = 1, .pid = getpid(), .inode = inode_of(fd), .invalidation_fd = -1};
    channel_init(&connection->channel, fd_take(&fd), LIMIT_REPLY_BYTES, true);
    return connection;
}

bool connection_is_intact(const struct connection *connection) {
    return connection->pid == getpid() && inode_of(connection->channel.socket) == connection->inode;
}

void connection_free(struct connection *connection) {
    if (!connection)
        return;
    /* A forked child may have closed the descriptor, and have given its number to another file. */
    if (inode_of(connection->channel.socket) != connection->inode)
        connection->channel.socket = connection->invalidation_fd = -1;
    channel_close(&connection->channel);
    fd_close(&connection->invalidation_fd);
    kcache_module_free(connection->shared_lists_owner.module);
    buffer_free(&connection->workdir);
    free(connection);
}

void kcache_disconnect(kcache_client *client) {
    if (!client)
        return;
    for (struct connection *connection; (connection = client_take(client));
         connection_free(connection))
        revalidation_report_hits(client, connection);
    module_cache_free(client->module_cache);
    frozen_free(client->frozen);
    free(client);
}

struct connection *client_take(kcache_client *client) {
    for (size_t i = 0; i < POOL_SIZE; i++) {
        struct connection *connection = atomic_exchange(&client->idle[i], NULL);
        if (connection &&
            (client->is_guest ? connection_is_intact(connection) : connection->pid == getpid()))
            return connection;
        connection_free(connection);
    }
    return NULL;
}

void client_put_back(kcache_client *client, struct connection *connection) {
    for (size_t i = 0; connection && i < POOL_SIZE; i++)
        connection = atomic_exchange(&client->idle[i], connection);
    connection_free(connection);
}

/* 0 or an errno. */
static int connect_to(const char *path, struct connection **out) {
    struct sockaddr_un address;
    if (!socket_address(path, &address))
        return ENAMETOOLONG;
    CLEANUP(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return errno;
    *out = connection_new(fd_take(&fd));
    return *out ? 0 : errno;
}

static bool means_absent(int error) {
    return error == ENOENT || error == ECONNREFUSED;
}

static kcache_error *explain(const kcache_client *client, const char *path, int error) {
    if (error == ENOMEM || error == EMFILE || error == ENFILE)
        return error_new(KCACHE_ERROR_MEMORY, "cannot open a socket: %s", strerror(error));
    if (!client->socket_path && means_absent(error))
        return error_new(KCACHE_ERROR_NO_DAEMON,
                         "no daemon is running; the next compile starts one, or run kcached");
    const char *cure = error == EACCES ? "ask for access to the socket; kcache doctor says how"
                       : error == ENAMETOOLONG ? "a socket's path is limited to 107 bytes"
                       : error == EAGAIN       ? "the daemon has stopped accepting clients"
                                               : "start kcached there, or change KCACHE_SOCKET";
    return error_new(KCACHE_ERROR_NO_DAEMON, "no daemon answers at %s (%s); %s", path,
                     strerror(error), cure);
}

/* Sets `patience_ms` to how long the failure is worth retrying for in any case. */
static kcache_error *dial_once(kcache_client *client, enum patience patience, uint64_t deadline,
                               uint32_t *patience_ms, struct connection **connection) {
    SCOPED_BUFFER(own_path);
    int result = client->socket_path ? 0 : user_socket_path(&own_path, client->may_start);
    const char *path = client->socket_path ? client->socket_path : buffer_text(&own_path);
    if (result < 0 && (client->may_start || result != -ENOENT))
        return error_new(KCACHE_ERROR_NO_DAEMON, "cannot use the socket %s: %s", path,
                         user_socket_problem(result));
    int error = result < 0 ? -result : connect_to(path, connection);
    if (means_absent(error) && client->may_start) {
        uint64_t start_deadline = deadline_earlier(deadline, deadline_in(RESTART_PATIENCE_MS));
        kcache_error *failure = autostart_daemon(path, start_deadline);
        *patience_ms = START_PATIENCE_MS;
        error = connect_to(path, connection);
        if (error != 0 && failure)
            return failure;
        kcache_error_free(failure);
    }
    if (error == EAGAIN) /* its backlog is full */
        *patience_ms = RESTART_PATIENCE_MS;
    if (means_absent(error) && patience != PATIENCE_NONE && client->socket_path &&
        socket_is_restarting(path))
        *patience_ms = LONGEST_DRAIN_MS;
    return error == 0 ? NULL : explain(client, path, error);
}

kcache_error *client_dial(kcache_client *client, enum patience patience, uint64_t deadline,
                          struct connection **connection) {
    uint64_t started = monotonic_us();
    for (;;) {
        uint32_t patience_ms = 0;
        kcache_error *error = dial_once(client, patience, deadline, &patience_ms, connection);
        if (patience == PATIENCE_ALWAYS && patience_ms < RESTART_PATIENCE_MS)
            patience_ms = RESTART_PATIENCE_MS;
        uint64_t give_up = deadline_earlier(deadline, started + (uint64_t)patience_ms * 1000);
        if (!error || error->code != KCACHE_ERROR_NO_DAEMON || monotonic_us() >= give_up)
            return error;
        kcache_error_free(error);
        poll(NULL, 0, RETRY_PAUSE_MS);
    }
}
