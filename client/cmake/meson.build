# The files of find_package(kcache). They are plain templates, so that building needs no CMake.
cmake_dir = libdir / 'cmake/kcache'
cmake_values = {
    'version': meson.project_version(),
    'pointer_size': cc.sizeof('void *'),
    'includedir_from_libdir': run_command(relative_path, libdir, includedir, check: true).stdout().strip(),
    'bindir_from_libdir': bindir_from_libdir,
}
foreach name : ['kcache-config.cmake', 'kcache-config-version.cmake']
    install_data(configure_file(input: name + '.in', output: name, configuration: cmake_values), install_dir: cmake_dir)
endforeach
