# test/e2e/test_failures.py runs it. The wrapped symbols are Eal::allocate() and mlx5::probe().
executable('test-failures', 'failures_test.cpp', 'misuse_test.cpp', 'refusals.cpp',
  override_options: ['optimization=0'], export_dynamic: true,
  link_args: '-Wl,--wrap=_ZN8millrace3Eal8allocateEmmi,--wrap=_ZN8millrace4mlx55probeERNS_11EnvironmentERKNS_9PciDeviceERKNS_13DeviceRequestE',
  dependencies: [unit_dep, compat_dep, millrace_dep, simcard_dep, simcard_board_dep])
