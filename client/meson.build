subdir('lib')
subdir('cli')
subdir('dropin')
