if not is_address_sanitized
    test(
        'wheel',
        find_program('wheel_test.sh'),
        args: [meson.project_source_root(), fake_driver.full_path()],
        suite: 'wheel',
        depends: fake_driver,
        priority: 1,
        timeout: 900,
    )
endif
