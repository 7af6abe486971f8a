# bash-completion loads a file by its command's name.
bash_dir = get_option('datadir') / 'bash-completion/completions'
install_data('kcache.bash', rename: 'kcache', install_dir: bash_dir)
install_symlink('kcached', pointing_to: 'kcache', install_dir: bash_dir)
install_data('_kcache', '_kcached', install_dir: get_option('zsh_completion_dir'))
