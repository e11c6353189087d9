ethdev_include = include_directories('include')
ethdev_sources = files(
  'event_thread.cpp', 'names.cpp', 'port.cpp', 'port_settings.cpp', 'port_setup.cpp', 'statistics.cpp',
  'burst_hooks.cpp', 'idler.cpp', 'port_queues.cpp', 'queue.cpp', 'queue_set.cpp',
  'flow.cpp', 'flow_ageing.cpp', 'flow_checks.cpp', 'flow_fields.cpp', 'flow_groups.cpp', 'flow_rewriting.cpp',
  'flow_rules.cpp', 'flow_text.cpp',
  'attachment.cpp', 'direct.cpp', 'hairpin.cpp', 'send_stream.cpp', 'stream.cpp')
ethdev_lib = static_library('millrace_ethdev', ethdev_sources,
  include_directories: ethdev_include, dependencies: net_dep,
  gnu_symbol_visibility: 'hidden')
ethdev_dep = declare_dependency(include_directories: ethdev_include, link_with: ethdev_lib, dependencies: net_dep)
millrace_parts += ethdev_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
