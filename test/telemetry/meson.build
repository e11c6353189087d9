test('telemetry', executable('test-telemetry', 'telemetry_test.cpp', include_directories: include_directories('../../lib'),
  dependencies: [unit_dep, telemetry_dep], override_options: ['optimization=0']))
