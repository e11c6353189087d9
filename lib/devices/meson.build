devices_include = include_directories('include')
devices_lib = static_library('millrace_devices', 'devices.cpp', 'routes.cpp',
  include_directories: devices_include, dependencies: telemetry_dep, kwargs: control_path)
devices_dep = declare_dependency(include_directories: devices_include, link_with: devices_lib,
  dependencies: telemetry_dep)
millrace_parts += devices_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
