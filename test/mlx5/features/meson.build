# Run by test/e2e/test_data_path.py, on a simulated card that it steps by hand.
executable('test-mlx5-features', 'buffers_test.cpp', 'lro_test.cpp', 'pacing_test.cpp', 'send_stream_test.cpp',
  override_options: ['optimization=1'], dependencies: [unit_dep, millrace_dep, simcard_dep])
