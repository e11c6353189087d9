subdir('mlx5')

# Shared with millrace-sim's pcap wire.
capture_file_lib = static_library('millrace_capture_file',
  'pcap/file/frames.cpp', 'pcap/file/pcapng.cpp', 'pcap/file/reader.cpp', 'pcap/file/writer.cpp',
  dependencies: [base_dep, dependency('libpcap')])
capture_file_dep = declare_dependency(include_directories: 'pcap', link_with: capture_file_lib,
  dependencies: dependency('libpcap'))
millrace_parts += capture_file_lib

software_lib = static_library('millrace_software',
  'software/device.cpp', 'software/interface.cpp',
  'af_packet/af_packet.cpp', 'null/null.cpp', 'pcap/pcap.cpp', 'pcap/source.cpp', 'ring/ring.cpp',
  dependencies: [ethdev_dep, net_dep, capture_file_dep])
millrace_parts += software_lib

drivers_include = include_directories('include')
drivers_lib = static_library('millrace_drivers', 'builtin.cpp',
  include_directories: drivers_include, link_with: software_lib, dependencies: [mlx5_dep, telemetry_dep])
millrace_parts += drivers_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))

# Our own programs link the archives, so that they run from any prefix.
millrace_dep = declare_dependency(include_directories: drivers_include, link_with: drivers_lib,
  dependencies: telemetry_dep)
