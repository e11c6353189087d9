base_include = include_directories('include')
base_lib = static_library('millrace_base', 'error.cpp', 'format.cpp', 'log.cpp', 'options.cpp', 'text.cpp',
  include_directories: base_include, dependencies: [dependency('fmt'), threads],
  gnu_symbol_visibility: 'hidden')
base_dep = declare_dependency(include_directories: base_include, link_with: base_lib, dependencies: threads)
millrace_parts += base_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
