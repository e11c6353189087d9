netdev_lib = static_library('millrace_netdev', 'netdev/netdev.cpp', dependencies: [ethdev_dep, dependency('libmnl')],
  kwargs: control_path)
netdev_dep = declare_dependency(include_directories: '.', link_with: netdev_lib, dependencies: dependency('libmnl'))
millrace_parts += netdev_lib

subdir('mlx5')

# Shared with millrace-sim's pcap wire.
capture_file_lib = static_library('millrace_capture_file',
  'pcap/file/frames.cpp', 'pcap/file/pcapng.cpp', 'pcap/file/reader.cpp', 'pcap/file/writer.cpp',
  dependencies: [base_dep, dependency('libpcap')], gnu_symbol_visibility: 'hidden')
capture_file_dep = declare_dependency(include_directories: 'pcap', link_with: capture_file_lib,
  dependencies: dependency('libpcap'))
millrace_parts += capture_file_lib

software_lib = static_library('millrace_software',
  'software/device.cpp',
  'af_packet/af_packet.cpp', 'null/null.cpp', 'pcap/pcap.cpp', 'pcap/source.cpp', 'ring/ring.cpp',
  dependencies: [ethdev_dep, netdev_dep, capture_file_dep], gnu_symbol_visibility: 'hidden')
millrace_parts += software_lib

drivers_include = include_directories('include')
drivers_lib = static_library('millrace_drivers', 'builtin.cpp',
  include_directories: drivers_include, link_with: software_lib, dependencies: [mlx5_dep, devices_dep],
  kwargs: control_path)
millrace_parts += drivers_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))

# Our own programs link the archives, so that they run from any prefix.
millrace_dep = declare_dependency(include_directories: drivers_include, link_with: drivers_lib,
  dependencies: devices_dep)
