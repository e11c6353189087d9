ring_include = include_directories('include')
ring_lib = static_library('millrace_ring', 'ring_core.cpp', include_directories: ring_include, dependencies: base_dep,
  gnu_symbol_visibility: 'hidden')
ring_dep = declare_dependency(include_directories: ring_include, link_with: ring_lib, dependencies: base_dep)
millrace_parts += ring_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
