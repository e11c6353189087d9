# Only the headers of rdma-core are used: the card lies below that library and never calls it.
simcard_deps = [base_dep, prm_dep, dependency('libmnl'),
  dependency('libmlx5').partial_dependency(compile_args: true, includes: true)]
# A frame passes through many small functions in many files, so optimising across them pays.
simcard_lto = cpp.get_id() == 'gcc' and get_option('buildtype') == 'release' ? ['-flto=auto'] : []
simcard_args = {'dependencies': simcard_deps, 'gnu_symbol_visibility': 'hidden', 'cpp_args': simcard_lto,
  'override_options': ['optimization=2']}

# Shared with the launcher.
simcard_board = static_library('simcard_board',
  'board/board.cpp', 'board/by_hand.cpp', 'board/cable.cpp', 'board/faults.cpp', 'board/interface.cpp', 'board/port.cpp',
  'packet/headers.cpp', 'packet/match_key.cpp', 'packet/offloads.cpp', 'packet/rewriting.cpp',
  kwargs: simcard_args)
simcard_board_dep = declare_dependency(include_directories: '.', link_with: simcard_board, link_args: simcard_lto,
  dependencies: simcard_deps)

# The card itself, which both kernels drive.
simcard_card = static_library('simcard_card',
  'engine/card.cpp', 'engine/clock.cpp', 'engine/completion_queue.cpp', 'engine/doorbells.cpp',
  'engine/event_queue.cpp', 'engine/flow_table.cpp', 'engine/function.cpp', 'engine/hairpin.cpp', 'engine/intake.cpp',
  'engine/lro_session.cpp', 'engine/memory.cpp', 'engine/object.cpp', 'engine/pacer.cpp', 'engine/receive_queue.cpp',
  'engine/route.cpp', 'engine/send_descriptor.cpp',
  'engine/send_queue.cpp', 'engine/spreading.cpp', 'engine/switch.cpp', 'engine/umr.cpp', 'engine/work_queue.cpp',
  'firmware/capabilities.cpp', 'firmware/create.cpp', 'firmware/firmware.cpp', 'firmware/flow_actions.cpp',
  'firmware/memory_keys.cpp', 'firmware/modify_query.cpp', 'firmware/registers.cpp', 'firmware/steering.cpp',
  'firmware/trace.cpp', 'firmware/vport.cpp',
  kwargs: simcard_args)

# Its one host, under --linux, and the other.
simcard_pci = static_library('simcard_pci',
  'pci/bridge.cpp', 'pci/command_queue.cpp', 'pci/endpoint.cpp', 'pci/proxy.cpp',
  link_with: simcard_card, kwargs: simcard_args)
simcard_lib = shared_library('millrace-sim',
  'preload/hooks.cpp',  # first in its unity file, as it must come before libc's headers
  'kernel/context.cpp', 'kernel/device.cpp', 'kernel/devx.cpp', 'kernel/driver.cpp', 'kernel/event_file.cpp',
  'kernel/flow_specs.cpp', 'kernel/flows.cpp', 'kernel/netdev.cpp', 'kernel/pinning.cpp', 'kernel/queues.cpp',
  'kernel/rate_table.cpp', 'kernel/steering.cpp',
  'preload/instruction.cpp', 'preload/manual.cpp', 'preload/process.cpp', 'preload/traps.cpp',
  include_directories: 'include',
  link_with: [simcard_card, simcard_board],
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
