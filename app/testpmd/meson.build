executable('millrace-testpmd',
  'forwarding.cpp', 'main.cpp', 'modes.cpp', 'options.cpp', 'ports.cpp', 'statistics.cpp',
  dependencies: millrace_dep, install: true)
