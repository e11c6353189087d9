eal_include = include_directories('include')
eal_lib = static_library('millrace_eal',
  'arguments.cpp', 'clock.cpp', 'core_list.cpp', 'cpu_set.cpp', 'eal.cpp', 'heap.cpp', 'host_memory.cpp',
  'lcores.cpp', 'pages.cpp', 'pci.cpp',
  cpp_args: '-DMILLRACE_VERSION="@0@"'.format(meson.project_version()),
  include_directories: eal_include, dependencies: ring_dep,
  gnu_symbol_visibility: 'hidden')
eal_dep = declare_dependency(include_directories: eal_include, link_with: eal_lib, dependencies: ring_dep)
millrace_parts += eal_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
