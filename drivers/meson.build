subdir('mlx5')

drivers_include = include_directories('include')
drivers_lib = static_library('millrace_drivers', 'builtin.cpp',
  include_directories: drivers_include, dependencies: [mlx5_dep, telemetry_dep])
millrace_parts += drivers_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))

# Our own programs link the archives, so that they run from any prefix.
millrace_dep = declare_dependency(include_directories: drivers_include, link_with: drivers_lib,
  dependencies: telemetry_dep)

libmillrace = shared_library('millrace', link_whole: millrace_parts, version: meson.project_version(),
  install: true)
import('pkgconfig').generate(name: 'millrace', description: 'Poll-mode drivers for NVIDIA ConnectX cards',
  libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-lmillrace', '-pthread'])
