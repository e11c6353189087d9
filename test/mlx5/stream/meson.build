# Run by test/e2e/test_streams.py, on a simulated card that it drives by hand.
executable('test-mlx5-stream', 'stream_test.cpp', override_options: ['optimization=1'],
  dependencies: [unit_dep, millrace_dep, mlx5_dep, simcard_dep])
