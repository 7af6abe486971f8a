# Nearly all of their time is nvcc's and NVRTC's, so one build is enough.
if not is_address_sanitized
    foreach name : ['nvcc_help', 'nvcc_results']
        program = executable(name + '-test', [name + '_test.c', 'nvcc.c'], dependencies: [support, stores])
        test(name, program, suite: 'integration', depends: programs, timeout: 600)
    endforeach
endif
