test('simcard', executable('test-simcard', 'instruction_test.cpp', 'packet_test.cpp',
  meson.project_source_root() / 'lib/simcard/preload/instruction.cpp',
  dependencies: [unit_dep, simcard_board_dep]))
