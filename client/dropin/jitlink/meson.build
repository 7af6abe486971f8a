dropin_jitlink_sources = files('calls.c')
