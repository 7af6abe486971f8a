# ./run test runs the first under the sanitizers alone. The second limits the address space of the
# programs that it starts, which ASan cannot bear.
foreach name : is_address_sanitized ? ['wal'] : ['wal', 'hardships']
    program = executable(name + '-test', name + '_test.c', dependencies: [support, stores])
    suites = name == 'wal' and not is_address_sanitized ? ['faults', 'once'] : ['faults']
    test(name, program, suite: suites, depends: programs, timeout: 600)
endforeach
