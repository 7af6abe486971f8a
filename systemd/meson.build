systemd_dir = get_option('systemd_dir')

# /etc/default/kcached counts under any prefix, and has the last word.
settings_file = prefix / get_option('sysconfdir') / 'default/kcached'
settings = ['EnvironmentFile=-/etc/default/kcached']
if settings_file != '/etc/default/kcached'
    settings = ['EnvironmentFile=-' + settings_file] + settings
endif
unit_values = {'bindir': bindir, 'helpers': helpers_dir, 'settings': '\n'.join(settings)}

subdir('system')
subdir('user')

install_data('kcached-gpus', install_dir: helpers_dir, install_mode: 'rwxr-xr-x')
install_data('kcache.sysusers', rename: 'kcache.conf', install_dir: systemd_dir / 'sysusers.d')
meson.add_install_script('install-settings', files('kcached.default'), settings_file)
