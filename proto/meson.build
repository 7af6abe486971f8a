proto_sources = util_sources + files(
    'channel.c',
    'executor.c',
    'launch.c',
    'lease.c',
    'list_index.c',
    'listing.c',
    'locations.c',
    'manage.c',
    'messages.c',
    'outputs.c',
    'revalidation.c',
    'ring.c',
    'wire.c',
    'words.c',
    'worker.c',
)
subdir('cuda')
