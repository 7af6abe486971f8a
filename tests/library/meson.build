# It replaces the allocator's functions in the library's objects, and ASan finds what a failure leaks.
allocations_test = executable(
    'allocations-test',
    'allocations_test.c',
    dependencies: support,
    link_args: ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup'],
    override_options: ['b_lto=false'],
)
test('allocations', allocations_test, suite: is_address_sanitized ? 'integration' : ['integration', 'once'], depends: programs, timeout: 600)

foreach name : ['interrupt', 'keyed', 'listing']
    program = executable(name + '-test', name + '_test.c', dependencies: support)
    test(name, program, suite: is_address_sanitized ? 'integration' : ['integration', 'once'], depends: programs, timeout: 600)
endforeach

retired_shortcuts_test = executable('retired-shortcuts-test', 'retired_shortcuts_test.c', dependencies: support)
test('retired-shortcuts', retired_shortcuts_test, suite: 'integration', depends: programs, timeout: 600)

if not is_address_sanitized
    # Most of its time is waiting.
    silence_test = executable('silence-test', 'silence_test.c', dependencies: support)
    test('silence', silence_test, suite: 'integration', depends: programs, timeout: 600, priority: 1)
    test(
        'releases',
        find_program('releases_test.sh'),
        args: [meson.project_build_root(), meson.project_source_root(), meson.project_version()],
        suite: 'integration',
        depends: [programs, libkcache],
        timeout: 600,
    )
endif
