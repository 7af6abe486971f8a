/*
 * The toolkit's headers: the only files that the daemon reads for a compile. They are listed and
 * hashed once. A path is looked up in that list and never given to the kernel, so neither ".." nor
 * a link can lead out, and a file is served only while it still has the bytes that were hashed.
 */
#pragma once

#include "daemon/base/digest.h"
#include "daemon/build/watch.h"
#include "proto/buffer.h"
#include "proto/map.h"

struct toolkit_file {
    struct map_node node;
    bool is_directory;
    uint64_t inode;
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
