# Only the headers of rdma-core are used: the card lies below that library and never calls it.
simcard_deps = [base_dep, prm_dep, dependency('libmnl'),
  dependency('libmlx5').partial_dependency(compile_args: true, includes: true)]
# A frame passes through many small functions in many files, so optimising across them pays.
simcard_lto = cpp.get_id() == 'gcc' and get_option('buildtype') == 'release' ? ['-flto=auto'] : []
simcard_args = {'dependencies': simcard_deps, 'gnu_symbol_visibility': 'hidden', 'cpp_args': simcard_lto,
  'override_options': ['optimization=2']}

# Shared with the launcher.
simcard_board = static_library('simcard_board',
  'board/board.cpp', 'board/faults.cpp', 'board/interface.cpp', 'board/port.cpp',
  'packet/headers.cpp', 'packet/match_key.cpp', 'packet/offloads.cpp',
  kwargs: simcard_args)
simcard_board_dep = declare_dependency(include_directories: '.', link_with: simcard_board, link_args: simcard_lto,
  dependencies: simcard_deps)

simcard_lib = shared_library('millrace-sim',
  'engine/clock.cpp', 'engine/completion_queue.cpp', 'engine/events.cpp', 'engine/function.cpp', 'engine/memory.cpp',
  'engine/object.cpp', 'engine/receive_queue.cpp', 'engine/send_descriptor.cpp', 'engine/send_queue.cpp',
  'engine/spreading.cpp', 'engine/steering.cpp', 'engine/work_queue.cpp',
  'firmware/create.cpp', 'firmware/general.cpp', 'firmware/memory_keys.cpp', 'firmware/modify_query.cpp',
  'firmware/trace.cpp',
  'kernel/context.cpp', 'kernel/device.cpp', 'kernel/devx.cpp', 'kernel/flow_specs.cpp', 'kernel/flows.cpp',
  'kernel/netdev.cpp', 'kernel/queues.cpp',
  'preload/card.cpp', 'preload/hooks.cpp', 'preload/instruction.cpp', 'preload/manual.cpp', 'preload/traps.cpp',
  include_directories: 'include',
  link_with: simcard_board,
  link_args: [simcard_lto, '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  soversion: 0,
  install: true,
  kwargs: simcard_args)
simcard_dep = declare_dependency(include_directories: 'include', link_with: simcard_lib)

install_headers('include/millrace/sim.h', subdir: 'millrace')
import('pkgconfig').generate(
  name: 'millrace-sim',
  description: 'Driving the simulated ConnectX card by hand',
  libraries: [simcard_lib, '-Wl,-rpath,${libdir}'])
