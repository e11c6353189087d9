install_data('millrace-devbind', 'millrace-hugepages', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
# The scripts look for it from where they stand, so that an installed copy can be moved.
install_subdir('millrace_tools', exclude_directories: '__pycache__',
  install_dir: import('fs').parent(get_option('bindir')) / 'share' / 'millrace')
