test('eal', executable('test-eal',
  'arguments_test.cpp', 'devices_test.cpp', 'lcore_test.cpp', 'memory_test.cpp',
  include_directories: include_directories('../../lib'), dependencies: [unit_dep, eal_dep]))

# An application for the end-to-end tests to start, limit and kill.
executable('eal-user', 'eal_user.cpp', dependencies: eal_dep)
