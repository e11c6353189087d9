mempool_include = include_directories('include')
mempool_lib = static_library('millrace_mempool', 'ledger.cpp', 'mempool.cpp',
  include_directories: mempool_include, dependencies: [ring_dep, eal_dep],
  gnu_symbol_visibility: 'hidden')
mempool_dep = declare_dependency(include_directories: mempool_include, link_with: mempool_lib,
  dependencies: [ring_dep, eal_dep])
millrace_parts += mempool_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
