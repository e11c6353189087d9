test('mbuf', executable('test-mbuf', 'mbuf_test.cpp', dependencies: [unit_dep, mbuf_dep]))
