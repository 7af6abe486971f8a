#include "daemon/base/watch_anchor.h"

#include <sys/socket.h>

#include "proto/channel.h"
#include "proto/messages.h"
#include "util/io.h"

static int socket_holding(int fd) {
    int ends[2];
    if (fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    CLEANUP(channel_close) struct channel sender;
    channel_init(&sender, ends[0], 0, false);
    if (channel_queue(&sender, MESSAGE_INVALIDATION_FD, 0, &empty_schema, NULL, fd) < 0 ||
        channel_drain(&sender) < 0)
        fd_close(&ends[1]);
    return ends[1];
}

int watch_anchor(int watch) {
    CLEANUP(fd_close) int inner = socket_holding(watch);
    return socket_holding(inner);
}
