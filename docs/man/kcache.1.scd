kcache(1)

# NAME

kcache - compile CUDA source once for the whole machine

# SYNOPSIS

*kcache* _command_ [_option_]...

*kcache* *--help* | *--version*

# DESCRIPTION

*kcache* asks *kcached*(8) to compile and run CUDA kernels, and manages its
cache. It uses the system's daemon for its GPU, or else starts one for your
user. Every command takes *--help*.

An _id_ names a cache entry. A _size_ is a number of bytes, or has K, M, G or T
after it.

# COMMANDS

## compile

*kcache compile* _file_ [_option_]... [-- _nvrtc-option_...]

Compiles _file_, or standard input for -, unless the cache has the result.

*--arch* _arch_
	sm_90, or compute_90 for PTX alone. The default is the daemon's GPU.

*--kernel* _name_
	A kernel that must be there, or a template's instance to make. May be
	repeated.

*--link* _file_
	A source, PTX, cubin, LTO-IR, object or archive to link. May be repeated.

*--any-name* _identifier_
	An identifier whose spelling must not cause a miss. May be repeated.

*--emit* cubin|ptx|ltoir|tileir
	The output to write. The default goes by the output file's ending.

*-o*, *--output* _file_
	Where to write it; - is standard output.

*--explain*
	On a miss, says what differs from the nearest stored request.

*--raw*
	Gives NVRTC the source and the options, and nothing more.

*--json*
	Prints the result as JSON.

## inspect

*kcache inspect* _id_|_file_ [*--all*] [*--json*]

Shows the kernels, variables, options and headers of an entry, a cubin or a PTX
file. The start of an _id_ will do. *--all* does not shorten long lists.

## launch

*kcache launch* _file_|_id_ _kernel_ [_option_]... [_argument_]... [-- _nvrtc-option_...]

Runs a kernel on the daemon's GPU, and prints its buffers and its time. An
_argument_ is a scalar (f32=2.5), a struct (bytes=01000000), or a buffer of
zeros (f32:1024), of values (f32:=1,2,3) or from a file (@x.npy, f32@x.bin).

*--grid*, *--block*, *--cluster* _x_[,_y_[,_z_]]
	Blocks, threads in a block, and blocks in a cluster.

*--shared* _bytes_
	Dynamic shared memory.

*--cooperative*
	Lets the grid synchronize.

*--deadline* _seconds_
	Stops a kernel that runs for longer.

*--exclusive*
	Uses an executor that no other client shares.

*-o*, *--output* _n_=_file_
	Writes argument _n_, counted from 1, to a .npy or a raw file.

*--arch*, *--link*, *--json*
	As for *compile*.

## run

*kcache run* [*--summary*] [*--no-framework-cache*] [*--exact-paths*] -- _command_...

Sends the NVRTC compiles and nvJitLink links of an unmodified program through
the cache, and exits as the program does. *--summary* ends with a count of
compiles and hits. *--no-framework-cache* turns off CuPy's and PyTorch's own
caches, which miss edits to headers. *--exact-paths* keeps the real names of
temporary and package folders in line tables and asserts, for a profiler; the
same code in another such folder is then compiled again.

## env

*kcache env* [*--format* shell|systemd|docker] [*--no-framework-cache*]

Prints the settings that do the same in a shell, a unit or a container.

## status

*kcache status* [*--json* | *--prometheus*] [*--watch*[=_seconds_]]

Shows the daemon that your compiles go to, and a line for each other GPU's.
*--prometheus* prints metrics in Prometheus's text format, and *--watch*
repeats. It starts no per-user daemon.

## list

*kcache list* [_id_]... [*--sort* _key_] [*--limit* _n_] [*--name* _glob_] [*--user* _user_] [*--json*]

Lists entries. The _key_ is used, created, size, hits, saved or name.

## rm

*kcache rm* [_id_]... [*--name* _glob_] [*--user* _user_] [*--dry-run*] [*--json*]

Drops your reference to entries, pinned or not. Root and the daemon's owner
remove them for everyone.

## prune

*kcache prune* [*--older-than* _age_] [*--to-size* _size_] [*--name* _glob_] [*--user* _user_] [*--dry-run*] [*--json*]

Removes entries unused for _age_, or the least valuable until _size_ is left,
and keeps pinned ones. An _age_ is like 90s, 30m, 12h, 7d or 2w.

## clear

*kcache clear* [*--pinned*] [*--user* _user_] [*--dry-run*] [*--json*]

Removes all entries but the pinned ones; with *--pinned*, those too.

## pin

*kcache pin* [_id_]... [*--name* _glob_] [*--user* _user_] [*--json*]

Keeps entries from being evicted or pruned.

## unpin

*kcache unpin* [_id_]... [*--name* _glob_] [*--user* _user_] [*--json*]

Undoes *pin*.

## verify

*kcache verify* [*--user* _user_] [*--json*]

Checks the stored entries and drops the damaged ones. Exits with 1 if there
were any.

## warm

*kcache warm* _list_|_file_... [*--arch* _arch_]... [*--kernel* _name_]... [*--json*] [-- _nvrtc-option_...]

Compiles each source for every _arch_, side by side, with no GPU. A _file_ has a
source's ending, such as .cu. Each line of a _list_ has the arguments of one
*kcache compile*. Exits with 1 if any failed.

## export

*kcache export* _file_ [_id_]... [*--name* _glob_] [*--arch* _arch_]... [*--used-within* _age_] [*--sort* _key_] [*--limit* _n_] [*--user* _user_] [*--json*]

Writes entries to a bundle, or to standard output for -.

## import

*kcache import* _file_ [*--user* _user_] [*--dry-run*] [*--json*]

Stores the entries of a bundle. A damaged one changes nothing. They serve only
you, or that _user_; but those of root and the daemon's owner serve everyone.

## doctor

*kcache doctor* [*--json*]

Checks the driver, the toolkit, versions, the socket's rights, the sandbox, the
disk and the remote, and gives a cure for each fault. Exits with 1 if there is one.

# CHOOSING ENTRIES

For *list*, *rm*, *pin*, *unpin* and *export*, a unique prefix of an _id_ of four digits
or more is enough. *--name* matches the name of the program or of its first
kernel, and *--user* keeps to one user's entries.
*--dry-run* says what would be removed, and removes nothing. Only root and the
daemon's owner see other users' entries.

# ENVIRONMENT

*KCACHE_SOCKET*
	The daemon to use. No other is tried.

*KCACHE_SYSTEM_DIR*
	The folder of the system's sockets, if not /run/kcache.

*KCACHE_DAEMON*, *KCACHE_IDLE_EXIT*
	The program to start as a per-user daemon, and the idle seconds after
	which it leaves (600).

*KCACHE_FROZEN*
	Folders, with colons between them, in which nothing changes while a
	process runs. Each header there is checked once.

*KCACHE_EXACT_PATHS*
	Does what *run --exact-paths* does, for the settings of *env*.

*KCACHE_QUIET*
	Silences the warnings of programs under *run*.

*NO_COLOR*
	Turns off colour, which is otherwise used on a terminal.

# EXIT STATUS

0 when done, 1 if the request failed, 2 for wrong usage, 3 if there is no
daemon.

# EXAMPLES

```
kcache compile blur.cu --kernel 'blur<float, 3>' -o blur.cubin -- -Iinc
kcache launch saxpy.cu saxpy --block 4 f32=2 f32:=1,2,3,4 f32:4=10 i32=4
kcache run --summary -- python train.py
kcache prune --older-than 2w --dry-run
```

# SEE ALSO

*libkcache*(3), *kcached*(8)
