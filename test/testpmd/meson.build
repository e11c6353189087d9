test('testpmd', executable('test-testpmd', 'testpmd_test.cpp',
  dependencies: [unit_dep, testpmd_dep], override_options: ['optimization=0']))
