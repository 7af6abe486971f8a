dropin_loader_sources = files('libraries.c', 'objects.c', 'thunks.c', 'thunks.S')
dropin_script = meson.current_source_dir() / 'dropin.map'
