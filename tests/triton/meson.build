# Python has no ASan, and the drop-in that it loads is built without it in either case.
if not is_address_sanitized
    test(
        'triton',
        find_program('triton_test.sh'),
        args: [meson.project_build_root(), meson.project_source_root()],
        suite: 'dropin',
        depends: programs,
        priority: 1,
        timeout: 600,
    )
endif
