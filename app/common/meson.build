# What several of the programs share.
common_lib = static_library('common',
  'address_range.cpp', 'interrupt.cpp', 'lanes.cpp', 'output.cpp', 'packet_filter.cpp', 'screen.cpp', 'series.cpp',
  'telemetry_client.cpp', 'top_frame.cpp', 'words.cpp',
  dependencies: [millrace_dep, dependency('libpcap')], kwargs: control_path)
common_dep = declare_dependency(include_directories: include_directories('..'), link_with: common_lib,
  dependencies: [millrace_dep, dependency('libpcap')])
