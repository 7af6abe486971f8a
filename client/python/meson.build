# The extension keeps to the limited API of Python 3.9, so any Python 3's headers will do.
python = find_program(is_wheel ? wheel_python.full_path() : 'python3', required: get_option('python'))
python_include = ''
if python.found()
    ask_include = 'import sysconfig; print(sysconfig.get_path("include"))'
    python_include = run_command(python, '-c', ask_include, check: true).stdout().strip()
endif
has_python = get_option('python').require(
    python.found() and import('fs').is_file(python_include / 'Python.h'),
    error_message: 'python3 has no Python.h; install python3-dev or python3-devel',
).allowed()

if has_python
    python_extension_sources = files(
        'native/arrays.c',
        'native/client.c',
        'native/dlpack.c',
        'native/driver.c',
        'native/executor.c',
        'native/extension.c',
        'native/handle.c',
        'native/instance.c',
        'native/keyed.c',
        'native/launcher.c',
        'native/library_call.c',
        'native/module.c',
        'native/request.c',
    )
    subdir('kcache')
endif
