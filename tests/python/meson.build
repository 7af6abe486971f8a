# Python has no ASan.
if has_python and not is_address_sanitized
    in_build_folder = {'PYTHONPATH': meson.project_build_root() / 'client/python', 'PYTHONDONTWRITEBYTECODE': '1'}
    test(
        'python',
        python,
        args: [files('main.py'), fake_driver.full_path()],
        env: in_build_folder,
        suite: 'python',
        depends: [programs, python_extension],
        timeout: 600,
    )
    test(
        'gpu-python',
        python,
        args: [files('main.py'), '--gpu'],
        env: in_build_folder,
        suite: 'gpu',
        is_parallel: false,
        priority: -1,
        depends: [programs, python_extension],
        timeout: 600,
    )
endif
