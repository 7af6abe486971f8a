#include "daemon/base/compression.h"

#include <zstd.h>

#include "proto/limits.h"

enum { COMPRESSION_LEVEL = 3 };

bool compress_bytes(struct span plain, struct buffer *packed) {
    size_t bound = ZSTD_compressBound(plain.size);
    char *out = buffer_reserve(packed, bound);
    size_t size = out ? ZSTD_compress(out, bound, plain.data, plain.size, COMPRESSION_LEVEL) : 0;
    packed->size = ZSTD_isError(size) ? 0 : size;
    return packed->size > 0;
}

bool decompress_bytes(struct span packed, struct buffer *plain) {
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    char *out = size <= LIMIT_REPLY_BYTES ? buffer_reserve(plain, size) : NULL;
    if (!out || ZSTD_decompress(out, size, packed.data, packed.size) != size)
        return false;
    plain->size = size;
    return true;
}
