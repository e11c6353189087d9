# All but main(), so that tests and fuzzers can call the parser and the frame handling.
testpmd_lib = static_library('testpmd',
  'forwarding.cpp', 'layout.cpp', 'options.cpp', 'foreign_options.cpp', 'output.cpp', 'ports.cpp', 'runner.cpp',
  'testpmd.cpp', 'values.cpp',
  'commands/control.cpp', 'commands/filter.cpp', 'commands/offload.cpp', 'commands/port.cpp', 'commands/set.cpp',
  'commands/lacking.cpp', 'commands/show.cpp',
  'console/grammar.cpp', 'console/input.cpp', 'console/interpreter.cpp', 'console/prompt.cpp', 'console/script.cpp',
  'commands/flow.cpp', 'commands/flow_settings.cpp', 'flow/actions.cpp', 'flow/items.cpp', 'flow/rewriting.cpp',
  'flow/settings.cpp',
  'modes/csum.cpp', 'modes/generate.cpp', 'modes/icmpecho.cpp', 'modes/plain.cpp', 'modes/stream.cpp',
  'report/configuration.cpp', 'report/losses.cpp', 'report/packets.cpp', 'report/statistics.cpp', 'report/top.cpp',
  dependencies: [common_dep, net_dep, dependency('libedit')])
testpmd_dep = declare_dependency(include_directories: include_directories('.'), link_with: testpmd_lib,
  dependencies: [millrace_dep, net_dep])

executable('millrace-testpmd', 'main.cpp', dependencies: testpmd_dep, install: true)
