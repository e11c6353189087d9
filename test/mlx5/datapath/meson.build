# On plain memory, with no card at all.
test('mlx5-datapath', executable('test-mlx5-datapath', 'receive_test.cpp', 'send_test.cpp',
  dependencies: [unit_dep, mlx5_dep]))
