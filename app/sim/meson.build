# The launcher finds the card's library from where it lies itself, so that an installation can be moved.
to_top = []
foreach part : get_option('bindir').split('/')
  to_top += '..'
endforeach

sim_launcher = executable('millrace-sim',
  'host.cpp', 'main.cpp', 'options.cpp', 'pump.cpp', 'report.cpp', 'sysfs.cpp', 'wires.cpp',
  cpp_args: '-DLIBDIR_FROM_BINDIR="@0@"'.format('/'.join(to_top) / get_option('libdir')),
  dependencies: [simcard_board_dep, dependency('libpcap'), dependency('nlohmann_json')],
  link_depends: simcard_lib,
  override_options: ['optimization=1'],
  install: true)
