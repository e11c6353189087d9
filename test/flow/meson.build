# It needs the simulated card, so test/e2e/test_flow.py runs it.
executable('flow_test', 'classifier_test.cpp', 'configuration_test.cpp', 'pipeline_test.cpp',
  'processing_test.cpp', 'rules_test.cpp', override_options: ['optimization=1'], dependencies: [unit_dep, millrace_dep, simcard_dep])
