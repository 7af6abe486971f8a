daemon_sources += files(
    'catalog.c',
    'database.c',
    'generation.c',
    'import_export.c',
    'maintenance.c',
    'records.c',
    'schema.c',
    'space.c',
    'store.c',
    'store_file.c',
    'wal_guard.c',
    'writes.c',
)
