test('ring', executable('test-ring', 'ring_test.cpp', dependencies: [unit_dep, ring_dep]))
