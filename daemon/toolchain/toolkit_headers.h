/*
 * The toolkit's headers: the only files that the daemon reads for a compile. They are listed and
 * hashed once. A path is looked up in that list and never given to the kernel, and a file is served
 * only while it still has the bytes that were hashed.
 *
 * All that lies in the include folders counts as public. A link that leads out of them is followed
 * only to what every user may read. Where the daemon will not or cannot look, the path is left to
 * the client, which has its own rights: calling it absent would mislead __has_include.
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
    TOOLKIT_LEFT_TO_CLIENT /* with all that is beneath it */
};

struct toolkit_file {
    struct map_node node;
    enum toolkit_file_kind kind;
    uint64_t inode; /* mixed with its device, as links may lead to several */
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

/* Blocks. `include_dirs` is a list. Each directory is watched before it is read. */
bool headers_scan(struct toolkit_headers *headers, struct span include_dirs, struct watch *watch,
                  struct buffer *problem);
void headers_free(struct toolkit_headers *headers);

/* NULL if the toolkit has nothing there. */
struct toolkit_file *headers_find(const struct toolkit_headers *headers, struct span path);

/* Blocks. False if the file is no longer as it was scanned. */
bool headers_read(const struct toolkit_file *file, struct buffer *contents);
/* Keeps a copy of what headers_read gave, while there is room. */
void headers_keep(struct toolkit_headers *headers, struct toolkit_file *file, struct span contents);
