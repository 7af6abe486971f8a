/*
 * Keeps an inotify descriptor alive for longer than every socket of a process that is killed.
 *
 * Clients trust a watch for as long as their socket is open. A watch goes deaf with its last
 * reference, and the kernel may close a dead process's sockets some 20 ms after that. It closes in
 * rounds: first what the process held, then what lay unread in those sockets, and so on. So an
 * anchor is a socket that holds one that holds the watch, which is let go of in the second round.
 */
#pragma once

/* Close it with the watch. -1 on failure. */
int watch_anchor(int watch);
