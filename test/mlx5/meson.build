subdir('datapath')

test('mlx5-prm', executable('test-mlx5-prm', 'prm_test.cpp', dependencies: [unit_dep, mlx5_dep]))

# On a simulated card that is stepped by hand. test/e2e/test_port_stepped.py runs it on the other cards.
stepped = executable('test-mlx5-stepped', 'card_control_test.cpp', 'card_loss_test.cpp',
  'card_receive_test.cpp', 'card_send_test.cpp',
  override_options: ['optimization=1'], dependencies: [unit_dep, millrace_dep, simcard_dep])
foreach name, card : {
  'cx7': ['--model', 'cx7', '--compress', 'always,errors,wrap', '--doorbells', 'exact', '--awkward', '1'],
  'cx4lx-verbs': ['--model', 'cx4lx', '--deny', 'devx'],
}
  test('mlx5-stepped-' + name, sim_launcher, args: [card, '--manual', '--port', 'keep', '--', stepped])
endforeach
subdir('stream')
subdir('features')
