/*
 * The toolkit's headers are the only files that the daemon reads for a compile. A scan lists and
 * hashes them once. A path from a worker is looked up in that list and never given to the kernel,
 * and a header is served only while it still has the bytes that were hashed.
 *
 * The daemon's rights must give nothing away. Everything in the include folders counts as public,
 * but a link that leads out of them is followed only to what every user may read. A path where the
 * daemon will not or cannot look is left to the client, which looks with its own rights. To call
 * such a path absent would mislead __has_include.
 */
#pragma once

#include "daemon/base/digest.h"
#include "daemon/toolchain/watch.h"
#include "util/buffer.h"
#include "util/map.h"

enum toolkit_file_kind {
    TOOLKIT_HEADER,
    TOOLKIT_FOLDER,
    TOOLKIT_LINKED_FOLDER,
    TOOLKIT_LEFT_TO_CLIENT /* and so is everything beneath it */
};

struct toolkit_file {
    struct map_node node;
    enum toolkit_file_kind kind;
    uint64_t inode; /* hashed with its device, as links may lead to several devices */
    uint64_t mtime;
    struct key contents_key;
    struct span kept; /* its contents; NULL until a compile has read them */
    char path[];
};

struct toolkit_headers {
    struct map by_path;
    struct key contents_key; /* of every name and its bytes */
    struct key mtimes_key;
    size_t kept_bytes;
};

/* Blocks. Adds each folder to `watch` before reading it. False, with a sentence in `problem`. */
bool toolkit_headers_scan(struct toolkit_headers *headers, struct span include_dirs,
                          struct watch *watch, struct buffer *problem);
void toolkit_headers_free(struct toolkit_headers *headers);

/* NULL if the toolkit has nothing there. */
struct toolkit_file *toolkit_headers_find(const struct toolkit_headers *headers, struct span path);

/* Blocks. False if the file is no longer as it was scanned. */
bool toolkit_file_read(const struct toolkit_file *file, struct buffer *contents);
/* Keeps a copy of the contents in `file->kept`, unless too much is kept already. */
void toolkit_headers_keep(struct toolkit_headers *headers, struct toolkit_file *file,
                          struct span contents);
