# Run by test/e2e/test_limits.py.
executable('limit-attempt', 'attempt.cpp', include_directories: include_directories('../../lib'),
  dependencies: compat_dep, override_options: ['optimization=0'])
