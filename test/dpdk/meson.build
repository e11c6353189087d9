test('rte', executable('test-rte', 'core_test.cpp', dependencies: [unit_dep, compat_dep]))
# DPDK itself must pass the same tests, which shows that they expect the right things.
if dpdk.found()
  test('rte-on-dpdk', executable('test-rte-on-dpdk', 'core_test.cpp', cpp_args: '-DALLOW_EXPERIMENTAL_API',
    dependencies: [unit_dep, dpdk], override_options: 'optimization=0'))
endif

# test/e2e/test_dpdk_interface.py runs it on the simulated card.
executable('test-rte-ports', 'port_test.cpp', dependencies: [unit_dep, compat_dep])
