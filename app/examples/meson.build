executable('forward', 'forward.cpp', dependencies: millrace_dep)
install_data('forward.cpp', install_dir: get_option('datadir') / 'millrace/examples')
