net_include = include_directories('include')
net_sources = files('checksum.cpp', 'five_tuple.cpp', 'headers.cpp', 'parse.cpp', 'sum.cpp', 'toeplitz.cpp')
net_lib = static_library('millrace_net', net_sources,
  include_directories: net_include, dependencies: mbuf_dep,
  gnu_symbol_visibility: 'hidden')
net_dep = declare_dependency(include_directories: net_include, link_with: net_lib, dependencies: mbuf_dep)
millrace_parts += net_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
