# Only the kcache command links these, so they are not in library_sources.
manage_sources = files('manage.c')
