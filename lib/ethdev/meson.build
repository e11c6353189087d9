ethdev_include = include_directories('include')
ethdev_lib = static_library('millrace_ethdev',
  'devices.cpp', 'idler.cpp', 'names.cpp', 'port.cpp', 'port_events.cpp', 'port_settings.cpp', 'port_setup.cpp',
  'port_stats.cpp', 'queue.cpp', 'routes.cpp',
  'flow.cpp', 'flow_groups.cpp', 'port_flows.cpp',
  'attachment.cpp', 'direct.cpp', 'stream.cpp',
  include_directories: ethdev_include, dependencies: net_dep)
ethdev_dep = declare_dependency(include_directories: ethdev_include, link_with: ethdev_lib, dependencies: net_dep)
millrace_parts += ethdev_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
