unit_dir = systemd_dir / 'systemd/system'
foreach unit : ['kcached@.service', 'kcached-driver.service', 'kcached-gpus.service']
    configure_file(input: unit + '.in', output: unit, configuration: unit_values, install_dir: unit_dir)
endforeach
install_data('kcached@.socket', 'kcached.target', install_dir: unit_dir)
