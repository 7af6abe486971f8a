kcached(8)

# NAME

kcached - daemon that caches NVRTC compiles for one GPU

# SYNOPSIS

*kcached* [_option_]...

# DESCRIPTION

*kcached* compiles CUDA source in a sandbox, stores the results, and serves them
over a Unix socket. It also runs kernels for clients that have no CUDA context.
Daemons with one cache folder share their entries and their compiles.

On SIGTERM it lets running compiles finish, within the drain time, and exits.

# OPTIONS

A _size_ is a number of bytes, or has K, M, G or T after it. Defaults are in
parentheses.

*--socket* _path_
	Where to listen ($KCACHE_SOCKET, else this user's socket). A socket that
	systemd passes comes first.

*--socket-group* _group_
	Lets only this group and the daemon's owner connect. Under systemd, the
	socket unit decides that.

*--cache-dir* _folder_
	Where to keep the store ($XDG_CACHE_HOME/kcache).

*--device* _index_|_uuid_|none
	The GPU to serve (the first, if any).

*--toolkit* _folder_
	The CUDA toolkit ($CUDA_HOME, /usr/local/cuda, conda, pip).

*--jobs* _n_
	Compiles at a time, over all daemons of the store (one for each core).

*--max-size* _size_
	Bound on all of the store's bytes on disk (5G).

*--memory-cache* _size_
	Bound on the entries kept in memory (256M).

*--compile-timeout* _seconds_, *--compile-memory* _size_
	Limits of one compile (300, 8G).

*--drain* _seconds_
	How long running compiles may go on after SIGTERM (5).

*--pch-memory* _size_
	Bound on the precompiled headers, which are kept in memory; 0 turns them off.
	The default is a 16th of RAM, at most 4G.

*--pch-threshold* _milliseconds_
	Precompile a run of includes that recurs and takes this long. The default is 200.

*--idle-exit* _seconds_
	Leaves after this long without a request (never).

*--detach*
	Goes to the background once listening, and logs beside the socket.

*--find-toolkit*
	Prints the toolkit's folder and its include folders, and exits.

*--help*, *--version*
	Print the options with their defaults, or the release, and exit.

## Limits for each user

*--user-connections* _n_, *--user-compiles* _n_
	Open connections, and compiles that are queued or running (8192, 4096).

*--user-bytes* _size_
	Requests and replies in flight (a 16th of RAM, at least 2G).

*--user-store* _size_
	Stored entries (half of *--max-size*, once the store is full).

*--user-gpu-memory* _size_, *--user-pinned-memory* _size_
	Memory for launches (half the GPU's, a quarter of RAM; more for root and
	the daemon's owner).

## The remote tier

*--remote* _url_
	Shares compiles through the Redis or Valkey server at
	redis://_host_[:_port_][/_database_] or unix://_path_. The systemd unit
	must be allowed a network for the first; see docs/remote.md.

*--remote-credentials* _file_
	Has a password, or a user and a password on two lines.

*--remote-key* _file_
	The fleet's key, of 16 bytes or more, by which entries are authenticated
	and encrypted.

*--remote-prefix* _text_, *--remote-expiry* _age_|never
	The start of every key, and how long an entry that nobody fetches lasts
	(kcache, 30d).

*--remote-timeout* _milliseconds_
	The most that the server may delay a miss (500).

*--remote-read-only*
	Fetches, and writes nothing.

*--remote-lent*
	Also shares what a client compiled with its own NVRTC, with that uid alone.

## Launches

*--keep-warm* _user_
	Keeps an executor running for this user. May be repeated.

*--executor-idle* _seconds_
	Other executors leave after this long without a client (300).

*--max-executors* _n_
	Executors at a time; one user gets half (16).

*--executor-modules* _size_
	Bound on an executor's loaded modules that no client uses (256M).

*--kernel-timeout* _seconds_
	Time limit of one kernel (none).

# SYSTEMD

*kcached.target* opens a socket for each GPU: *kcached@0.socket* and so on, or
*kcached@none.socket* if there is none. The first client starts the service of
the same name. Root and members of the group *kcache* may connect.

```
systemctl enable --now kcached.target
usermod -aG kcache alice
journalctl -u 'kcached*'
```

The same units exist for *systemctl --user*.

# FILES

/etc/default/kcached
	Flags for the system's daemons, as KCACHED_OPTIONS="--max-size 20G".

/run/kcache, /var/cache/kcache
	Their sockets, and their store.

~/.config/kcache/kcached.env, $XDG_RUNTIME_DIR/kcache/gpus, ~/.cache/kcache
	The settings, sockets and store of the user units.

# SEE ALSO

*kcache*(1), *libkcache*(3), *systemd.socket*(5)
