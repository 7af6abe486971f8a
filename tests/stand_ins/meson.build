# Nearly all of their time is NVRTC's, which no sanitizer sees.
if not is_address_sanitized
    foreach name : ['diagnoses', 'stand_ins']
        program = executable(name + '-test', name + '_test.c', dependencies: support)
        test(name, program, suite: 'stand_ins', depends: programs, timeout: 600, priority: 1)
    endforeach
    test(
        'stand_in_names',
        find_program('names_test.sh'),
        args: [meson.project_build_root()],
        suite: 'stand_ins',
        depends: programs,
        timeout: 600,
    )
endif
