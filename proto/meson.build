proto_sources = files(
    'buffer.c',
    'channel.c',
    'compiler.c',
    'input_kind.c',
    'io.c',
    'messages.c',
    'names.c',
    'places.c',
    'text.c',
    'wire.c',
)
