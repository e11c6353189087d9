mlx5_sources = files(
  'adapter.cpp', 'driver.cpp', 'port.cpp',
  'discovery/arguments.cpp', 'discovery/capabilities.cpp', 'discovery/context.cpp', 'discovery/eswitch.cpp',
  'discovery/pci_function.cpp',
  'host/clock.cpp', 'host/counters.cpp', 'host/event_sources.cpp', 'host/kernel_port.cpp', 'host/link_watch.cpp',
  'queues/memory_keys.cpp', 'queues/queue.cpp', 'queues/rx_queue.cpp', 'queues/rx_shape.cpp', 'queues/rx_source.cpp',
  'queues/shared_rings.cpp', 'queues/tx_queue.cpp',
  'devx/backend.cpp', 'devx/command.cpp', 'devx/cq.cpp', 'devx/hairpin.cpp', 'devx/rq.cpp', 'devx/rss_context.cpp',
  'devx/sq.cpp', 'devx/steering.cpp',
  'verbs/backend.cpp', 'verbs/port_counter.cpp', 'verbs/rss_context.cpp', 'verbs/sniffer.cpp', 'verbs/work_queues.cpp',
  'flow/actions.cpp', 'flow/counter.cpp', 'flow/default_rules.cpp', 'flow/destinations.cpp', 'flow/flow_entries.cpp',
  'flow/flow_table.cpp', 'flow/match.cpp', 'flow/pattern.cpp', 'flow/placement.cpp', 'flow/plan.cpp',
  'flow/rewriting.cpp', 'flow/root_table.cpp', 'flow/rule_table.cpp', 'flow/send_to_vport.cpp', 'flow/steering.cpp',
  'stream/direct.cpp', 'stream/hairpin.cpp', 'stream/plan.cpp', 'stream/ring.cpp', 'stream/send_ring.cpp',
  'stream/split_key.cpp')
datapath_sources = files(
  'datapath/rx_checksums.cpp', 'datapath/rx_extras.cpp', 'datapath/rx_plain.cpp', 'datapath/rx_plain_vector.cpp',
  'datapath/rx_ring.cpp', 'datapath/rx_scattered.cpp', 'datapath/rx_split.cpp', 'datapath/rx_striding.cpp',
  'datapath/rx_striding_vector.cpp', 'datapath/tx_ring.cpp', 'datapath/tx_scalar.cpp', 'datapath/tx_timer.cpp',
  'datapath/tx_varied.cpp', 'datapath/tx_vector.cpp', 'stream/reader.cpp', 'stream/writer.cpp')

mlx5_needs = [ethdev_dep, netdev_dep, prm_dep, dependency('libibverbs'), dependency('libmlx5')]
# Each file by itself, so that what is inlined does not depend on its neighbours.
datapath_lib = static_library('millrace_mlx5_datapath', datapath_sources, dependencies: mlx5_needs,
  gnu_symbol_visibility: 'hidden', override_options: ['unity=off'])
mlx5_lib = static_library('millrace_mlx5', mlx5_sources, link_with: datapath_lib, dependencies: mlx5_needs,
  kwargs: control_path)
mlx5_dep = declare_dependency(link_with: [mlx5_lib, datapath_lib], dependencies: mlx5_needs)
millrace_parts += [mlx5_lib, datapath_lib]
