# What only a wheel has. meson-python takes meson's bindir for the environment's own.
foreach program : ['kcache', 'kcached']
    executable(program, 'command.c', c_args: f'-DPROGRAM="@program@"', install: true)
endforeach
