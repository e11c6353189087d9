# What the launcher runs for --linux, on the host and in the guest.
helpers = get_option('libexecdir') / 'millrace'
sim_agent = executable('millrace-sim-agent', 'agent.cpp', 'guest_system.cpp',
  include_directories: '..', link_with: sim_common, dependencies: simcard_board_dep,
  override_options: ['optimization=1'], install: true, install_dir: helpers)
foreach script : ['prepare-linux', 'init']
  configure_file(input: script, output: script, copy: true, install_dir: helpers)
endforeach
