mlx5_sources = files(
  'arguments.cpp', 'capabilities.cpp', 'clock.cpp', 'context.cpp', 'counters.cpp', 'device.cpp', 'discovery.cpp',
  'driver.cpp', 'event_sources.cpp', 'kernel_port.cpp', 'link_watch.cpp', 'memory_keys.cpp', 'netdev.cpp', 'queue.cpp',
  'rx_queue.cpp', 'rx_shape.cpp', 'tx_queue.cpp',
  'datapath/rx_checksums.cpp', 'datapath/rx_plain.cpp', 'datapath/rx_plain_vector.cpp', 'datapath/rx_ring.cpp',
  'datapath/rx_scattered.cpp',
  'datapath/rx_striding.cpp', 'datapath/rx_striding_vector.cpp', 'datapath/tx_ring.cpp', 'datapath/tx_scalar.cpp',
  'devx/backend.cpp', 'devx/command.cpp', 'devx/cq.cpp', 'devx/spreader.cpp', 'devx/work_queues.cpp',
  'flow/counter.cpp', 'flow/default_rules.cpp', 'flow/match.cpp', 'flow/pattern.cpp', 'flow/placement.cpp',
  'flow/rule_set.cpp', 'flow/rule_table.cpp', 'flow/steering.cpp',
  'stream/direct.cpp', 'stream/plan.cpp', 'stream/reader.cpp', 'stream/ring.cpp', 'stream/split_key.cpp',
  'verbs/backend.cpp', 'verbs/port_counter.cpp', 'verbs/spreader.cpp', 'verbs/work_queues.cpp')
if host_machine.cpu_family() == 'x86_64'
  mlx5_sources += files('datapath/tx_avx2.cpp')
endif

mlx5_needs = [ethdev_dep, prm_dep, dependency('libibverbs'), dependency('libmlx5'), dependency('libmnl')]
mlx5_lib = static_library('millrace_mlx5', mlx5_sources, dependencies: mlx5_needs)
mlx5_dep = declare_dependency(link_with: mlx5_lib, dependencies: mlx5_needs)
millrace_parts += mlx5_lib
