unit_dir = systemd_dir / 'systemd/user'
foreach unit : ['kcached@.service', 'kcached-gpus.service']
    configure_file(input: unit + '.in', output: unit, configuration: unit_values, install_dir: unit_dir)
endforeach
install_data('kcached@.socket', 'kcached.target', install_dir: unit_dir)
