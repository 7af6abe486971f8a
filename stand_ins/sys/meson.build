# Meson writes a configured file only into the folder of the script that asks for it.
configure_file(
    input: '../header.in',
    output: 'types.h',
    configuration: configurations['sys/types.h'],
    install_dir: helpers_dir / 'stand_ins/sys',
)
