util_sources = files(
    'buffer.c',
    'fast_hash.c',
    'file_systems.c',
    'io.c',
    'map.c',
    'path.c',
    'quantity.c',
    'ranges.c',
    'text.c',
    'vector.c',
)
# Apart, because libkcache must not have it.
alloc_sources = files('alloc.c')
