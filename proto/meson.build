proto_sources = files(
    'buffer.c',
    'channel.c',
    'compiler.c',
    'executor.c',
    'input_kind.c',
    'io.c',
    'key.c',
    'launch.c',
    'listing.c',
    'manage.c',
    'map.c',
    'messages.c',
    'names.c',
    'path.c',
    'places.c',
    'probe.c',
    'quantity.c',
    'ranges.c',
    'ring.c',
    'source_text.c',
    'survey.c',
    'text.c',
    'wire.c',
)

# For the compiler and the drop-in alone.
build_id_sources = files('build_id.c')
