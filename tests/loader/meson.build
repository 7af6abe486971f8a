# These build their own programs, which no sanitizer of the build's would see.
if not is_address_sanitized
    folders = [meson.project_build_root(), meson.project_source_root()]
    foreach processor : ['native', 'aarch64']
        test(
            'hooks-' + processor,
            find_program('hooks_test.sh'),
            args: [folders, processor],
            suite: 'loader',
            depends: dropin,
            timeout: 600,
        )
    endforeach
    test(
        'start',
        find_program('start_test.sh'),
        args: folders,
        suite: 'loader',
        depends: [dropin, audit, kcache],
        timeout: 600,
    )
endif
