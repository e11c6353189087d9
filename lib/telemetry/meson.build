telemetry_include = include_directories('include')
telemetry_lib = static_library('millrace_telemetry',
  'dump.cpp', 'eal_endpoints.cpp', 'endpoints.cpp', 'listener.cpp', 'load.cpp', 'port_endpoints.cpp', 'server.cpp',
  'value.cpp',
  cpp_args: '-DMILLRACE_VERSION="@0@"'.format(meson.project_version()),
  include_directories: telemetry_include, dependencies: [ethdev_dep, dependency('libpcap'), dependency('nlohmann_json')],
  kwargs: control_path)
telemetry_dep = declare_dependency(include_directories: telemetry_include, link_with: telemetry_lib,
  dependencies: ethdev_dep)
millrace_parts += telemetry_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
