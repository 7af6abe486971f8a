dropin_loader_sources = files('install.c', 'objects.c', 'thunks.S')
dropin_script = meson.current_source_dir() / 'dropin.map'
audit_sources = files('audit.c')
