subdir('lib')
subdir('runs')
subdir('cli')
subdir('dropin')
