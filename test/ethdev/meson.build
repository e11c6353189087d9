# Driven by test/e2e/test_port_*.py.
executable('port-agent', 'agent/control.cpp', 'agent/main.cpp', 'agent/traffic.cpp',
  override_options: ['optimization=1'], dependencies: millrace_dep)
