proto_sources = files(
    'buffer.c',
    'channel.c',
    'compiler.c',
    'executor.c',
    'input_kind.c',
    'io.c',
    'launch.c',
    'messages.c',
    'names.c',
    'places.c',
    'quantity.c',
    'ranges.c',
    'ring.c',
    'text.c',
    'wire.c',
)

# For the compiler and the drop-in alone, as it needs xxHash's header.
build_id_sources = files('build_id.c')
