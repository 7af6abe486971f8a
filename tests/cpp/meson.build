# These scripts run the C++ compiler themselves, so that the project stays one of C alone.
program_test = find_program('program_test.sh')
folders = [meson.project_build_root(), meson.project_source_root()]
if is_address_sanitized
    sanitizers = ['-g1', '-fsanitize=' + get_option('b_sanitize'), '-fno-sanitize-recover=all']
    test('cpp', program_test, args: folders + sanitizers, suite: 'launch', depends: [programs, libkcache], timeout: 600)
else
    test('cpp', program_test, args: folders, suite: ['launch', 'once'], depends: [programs, libkcache], timeout: 600)
    test('gpu-cpp', program_test, args: folders, suite: 'gpu', env: real_gpu, is_parallel: false, priority: -1, depends: [programs, libkcache], timeout: 600)
    test('cpp-header', find_program('header_test.sh'), args: meson.project_source_root(), suite: 'unit', timeout: 600)
endif
