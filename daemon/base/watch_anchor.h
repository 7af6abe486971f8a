/*
 * Keeps an inotify descriptor alive for longer than every socket of a process that is killed.
 *
 * Clients trust a watch for as long as their socket is open. The kernel closes a dead process's
 * descriptors one by one, and takes some 20 ms over each watch, during which that is deaf and the
 * sockets may still be open. An anchor is a socket with the watch unread in its queue, and what
 * such a socket holds is let go only after all that the process held itself.
 */
#pragma once

/* Close it with the watch. -1 on failure. */
int watch_anchor(int watch);
