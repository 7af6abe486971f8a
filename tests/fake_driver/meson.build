# In a folder of its own, which a test puts on LD_LIBRARY_PATH. Were it a library target, meson
# would put it there for every test.
fake_driver = custom_target(
    input: ['devices.c', 'kernels.c', 'launches.c', 'memory.c', 'modules.c', 'streams.c'],
    depend_files: 'fake.h',
    output: 'libcuda.so.1',
    command: [
        cc.cmd_array(),
        ['-std=c11', '-D_GNU_SOURCE', '-O1', '-Wall', '-Wextra', '-Werror', '-pthread'],
        ['-shared', '-fPIC', '-Wl,-soname,libcuda.so.1', '-o', '@OUTPUT@', '@INPUT@'],
    ],
    build_by_default: true,
)
