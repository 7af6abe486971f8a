# Nearly all of their time is NVRTC's, which no sanitizer sees.
if not is_address_sanitized
    release_user = executable('release-user', 'release_user.c', dependencies: [libc_parts, libm], export_dynamic: true)
    release_sources = {
        'bundled_headers': [],
        'exhaustion': [],
        'novelties': files('../../client/dropin/host_settings.c', '../../daemon/request/option_rules.c'),
        'sameness': [],
    }
    foreach name, sources : release_sources
        program = executable('releases-' + name + '-test', [name + '_test.c', 'releases.c', sources], dependencies: support)
        test('releases-' + name, program, suite: 'releases', depends: [programs, release_user], timeout: 600)
    endforeach
endif
