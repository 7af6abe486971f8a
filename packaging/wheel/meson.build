# What only a wheel has. meson-python takes meson's bindir for the environment's own.
foreach program : ['kcache', 'kcached']
    executable(program, 'command.c', install: true)
endforeach

# Likewise, meson's datadir is the environment's own folder.
foreach template : ['kcache-config.cmake.in', '../../client/cmake/kcache-config-version.cmake.in']
    install_data(
        configure_file(input: template, output: '@BASENAME@', configuration: cmake_values),
        install_dir: get_option('datadir') / 'share/cmake/kcache',
    )
endforeach
