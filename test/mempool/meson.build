test('mempool', executable('test-mempool', 'mempool_test.cpp', dependencies: [unit_dep, mempool_dep]))
