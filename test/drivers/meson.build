# test/e2e/test_software_ports.py runs it on each driver.
executable('test-conformance', 'conformance_test.cpp', dependencies: [unit_dep, millrace_dep])
test('capture-files', executable('test-capture-files', 'capture_files_test.cpp',
  dependencies: [unit_dep, millrace_dep, capture_file_dep], override_options: ['optimization=0']))
