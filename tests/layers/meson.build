if not is_address_sanitized
    test(
        'layers',
        find_program('layers_test.sh'),
        args: [meson.project_build_root(), meson.project_source_root()],
        suite: 'unit',
        depends: programs,
        timeout: 120,
    )
endif
