# ./run test runs these under the sanitizers alone.
foreach name : ['advice', 'folders', 'linked_toolkit', 'mounts', 'trust']
    program = executable(name + '-test', name + '_test.c', dependencies: support)
    test(name, program, suite: is_address_sanitized ? ['files'] : ['files', 'once'], depends: programs, timeout: 600)
endforeach
