/*
 * An anchor makes an inotify descriptor (a watch) outlive the sockets of a process that is killed.
 *
 * Clients trust a watch for as long as their socket is open. A watch stops reporting when its last
 * reference goes, and the kernel may close a dead process's sockets some 20 ms after that. It
 * closes in rounds: first what the process held, then what lay unread in those sockets, and so on.
 * So an anchor is a socket in which a second socket lies unread, and the watch lies unread in that.
 */
#pragma once

/* Returns the anchor, or -1 on failure. Close the anchor together with the watch. */
int watch_anchor(int watch);
