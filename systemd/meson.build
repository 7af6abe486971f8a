unit_dir = get_option('systemd_dir') / 'systemd/system'
configure_file(
    input: 'kcached.service.in',
    output: 'kcached@.service',
    configuration: {'bindir': bindir},
    install_dir: unit_dir,
)
install_data('kcached@.socket', install_dir: unit_dir)
install_data('kcache.sysusers', rename: 'kcache.conf', install_dir: get_option('systemd_dir') / 'sysusers.d')
