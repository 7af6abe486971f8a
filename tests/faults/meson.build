# ./run test runs `wal` only under the sanitizers. `hardships` limits the address space of the
# programs that it starts, and ASan cannot work within such a limit.
foreach name : is_address_sanitized ? ['wal'] : ['wal', 'hardships']
    program = executable(name + '-test', name + '_test.c', dependencies: [support, stores])
    suites = name == 'wal' and not is_address_sanitized ? ['faults', 'once'] : ['faults']
    test(name, program, suite: suites, depends: programs, timeout: 600)
endforeach
