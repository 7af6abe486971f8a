proto_sources = files(
    'buffer.c',
    'channel.c',
    'compiler.c',
    'io.c',
    'messages.c',
    'places.c',
    'text.c',
    'wire.c',
)
