# The launcher finds its other files from where it lies itself, so that an installation can be moved.
to_top = []
foreach part : get_option('bindir').split('/')
  to_top += '..'
endforeach

# Shared with the agent in the guest.
sim_common = static_library('sim_common', 'command.cpp', 'host.cpp', 'linux/link.cpp',
  dependencies: simcard_board_dep, override_options: ['optimization=1'])
subdir('linux')

sim_launcher = executable('millrace-sim',
  'installation.cpp', 'main.cpp', 'options.cpp', 'pump.cpp', 'report.cpp', 'sysfs.cpp', 'wires.cpp',
  'linux/machine.cpp', 'linux/session.cpp',
  cpp_args: ['-DLIBDIR_FROM_BINDIR="@0@"'.format('/'.join(to_top) / get_option('libdir')),
             '-DHELPERS_FROM_BINDIR="@0@"'.format('/'.join(to_top) / helpers)],
  link_with: [sim_common, simcard_pci],
  dependencies: [simcard_board_dep, capture_file_dep, dependency('nlohmann_json')],
  link_depends: [simcard_lib, sim_agent],
  override_options: ['optimization=1'],
  install: true)
