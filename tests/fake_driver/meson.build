# In a folder of its own, which a test puts on LD_LIBRARY_PATH. Were it a library target, meson
# would put it there for every test.
fake_driver = custom_target(
    input: 'fake_driver.c',
    output: 'libcuda.so.1',
    command: [cc.cmd_array(), '-std=c11', '-Wall', '-Wextra', '-Werror', '-shared', '-fPIC', '-o', '@OUTPUT@', '@INPUT@'],
    build_by_default: true,
)
