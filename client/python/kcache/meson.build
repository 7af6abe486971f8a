# The copies make a package in the build folder: PYTHONPATH=out/release/client/python.
python_package_sources = []
foreach name : [
    '__init__.py',
    '_arrays.py',
    '_client.py',
    '_declarations.py',
    '_driver.py',
    '_errors.py',
    '_executor.py',
    '_kernel.py',
    '_keyed.py',
    '_keys.py',
    '_module.py',
    '_native.pyi',
    '_parameters.py',
    '_references.py',
    '_request.py',
    '_status.py',
    'py.typed',
]
    python_package_sources += files(name)
    configure_file(input: name, output: name, copy: true)
endforeach

python_extension = shared_module(
    '_native.abi3',
    python_extension_sources,
    name_prefix: '',
    c_args: ['-isystem', python_include] + in_programs_args,
    include_directories: [root, public],
    dependencies: libc_parts,
    link_with: libkcache,
    # This kind of path comes before $LD_LIBRARY_PATH, which may have another release's libkcache.
    link_args: is_wheel ? ['-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib'] : [],
    install: is_wheel,
    install_dir: install_root,
)
if is_wheel
    install_data(python_package_sources, '__main__.py', install_dir: install_root)
endif
