test('base', executable('test-base', 'base_test.cpp', 'options_test.cpp', dependencies: unit_dep))
