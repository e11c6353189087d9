test('rte', executable('test-rte', 'core_test.cpp', 'packets_test.cpp', dependencies: [unit_dep, compat_dep]))
# DPDK itself must pass the same tests, which shows that they expect the right things.
if dpdk.found()
  test('rte-on-dpdk', executable('test-rte-on-dpdk', 'core_test.cpp', 'packets_test.cpp',
    cpp_args: ['-DALLOW_EXPERIMENTAL_API', '-fno-sanitize=alignment'],  # its jhash reads words at any address
    dependencies: [unit_dep, dpdk], override_options: 'optimization=0'))
endif

# The end-to-end tests run these on the simulated card.
executable('test-rte-ports', 'port_test.cpp', dependencies: [unit_dep, compat_dep])
executable('test-rte-flow', 'flow_test.cpp', dependencies: [unit_dep, compat_dep], override_options: 'optimization=0')
executable('test-rte-switch', 'switch_test.cpp', dependencies: [unit_dep, compat_dep], override_options: 'optimization=0')
executable('test-rte-data-path', 'data_path_test.cpp', dependencies: [unit_dep, compat_dep],
  override_options: 'optimization=0')
if has_plugin
  executable('test-plugin-data-path', 'data_path_test.cpp', cpp_args: '-DALLOW_EXPERIMENTAL_API',
    dependencies: [unit_dep, dpdk], override_options: 'optimization=0')
  executable('test-plugin-switch', 'switch_test.cpp', cpp_args: '-DALLOW_EXPERIMENTAL_API',
    dependencies: [unit_dep, dpdk], override_options: 'optimization=0')
  executable('test-plugin-flow', 'flow_test.cpp', cpp_args: '-DALLOW_EXPERIMENTAL_API', dependencies: [unit_dep, dpdk],
    override_options: 'optimization=0')
  executable('test-plugin', 'port_test.cpp', 'plugin_test.cpp', cpp_args: '-DALLOW_EXPERIMENTAL_API',
    dependencies: [unit_dep, dpdk], override_options: 'optimization=0')
endif
