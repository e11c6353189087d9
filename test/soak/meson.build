# test/soak/run.py runs these.
soak_args = {'include_directories': '..', 'override_options': ['optimization=2']}
executable('long-haul', 'long_haul.cpp', dependencies: [millrace_dep, simcard_dep], kwargs: soak_args)
executable('conservation', 'conservation.cpp', dependencies: [millrace_dep, simcard_dep, simcard_board_dep],
  kwargs: soak_args)
if has_plugin
  executable('conservation-plugin', 'plugin.cpp', cpp_args: '-DALLOW_EXPERIMENTAL_API', kwargs: soak_args,
    dependencies: [dpdk, base_dep, millrace_dep.partial_dependency(includes: true), simcard_dep, simcard_board_dep])
endif
