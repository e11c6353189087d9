# Software ports only, which keeps the build for ThreadSanitizer small.
test('threads', executable('test-threads', 'threads_test.cpp', include_directories: include_directories('../../drivers'),
  link_with: software_lib, dependencies: [unit_dep, devices_dep], override_options: ['optimization=1']))
