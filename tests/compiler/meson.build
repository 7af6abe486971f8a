# The library's part runs under the sanitizers. The rest is nearly all nvcc's time.
foreach name : is_address_sanitized ? ['nvcc_library'] : ['nvcc_library', 'nvcc_command']
    program = executable(name + '-test', [name + '_test.c', '../options/nvcc.c'], dependencies: support)
    is_once = name == 'nvcc_library' and not is_address_sanitized
    suites = is_once ? ['integration', 'once'] : ['integration']
    test(name, program, suite: suites, depends: programs, timeout: 600)
endforeach
