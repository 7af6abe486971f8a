dropin_loader_sources = files('dladdr.c', 'exports.c', 'install.c', 'libraries.c', 'objects.c', 'thunks.S')
dropin_script = meson.current_source_dir() / 'dropin.map'
