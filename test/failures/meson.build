# test/e2e/test_failures.py runs it. The wrapped symbol is Eal::allocate().
executable('test-failures', 'failures_test.cpp', 'misuse_test.cpp', 'refusals.cpp',
  override_options: ['optimization=0'], link_args: '-Wl,--wrap=_ZN8millrace3Eal8allocateEmmi', export_dynamic: true,
  dependencies: [unit_dep, compat_dep, millrace_dep, simcard_dep, simcard_board_dep])
