# Sources and objects, not archives, which would bring the whole mlx5 driver and the real list of drivers with them.
fuzz_dep = declare_dependency(
  link_with: [software_lib, static_library('fuzz-targets', 'arguments.cpp', 'console.cpp', 'frames.cpp', 'inputs.cpp',
    '../../drivers/mlx5/discovery/arguments.cpp', '../../drivers/mlx5/flow/match.cpp', '../../drivers/mlx5/flow/pattern.cpp',
    '../../drivers/mlx5/flow/rewriting.cpp',
    objects: [testpmd_lib.extract_all_objects(recursive: false), common_lib.extract_all_objects(recursive: false)],
    include_directories: [drivers_include,
                          include_directories('../../app/testpmd', '../../drivers', '../../drivers/mlx5', '../../lib')],
    cpp_args: '-DFUZZ_INPUTS="@0@"'.format(meson.current_source_dir() / 'inputs'),
    dependencies: [devices_dep, prm_dep, dependency('nlohmann_json')], override_options: ['optimization=0'])],
  dependencies: [devices_dep, dependency('libedit'), dependency('libpcap')])

test('fuzz-replay', executable('test-fuzz-replay', 'replay_test.cpp', dependencies: [unit_dep, fuzz_dep],
  override_options: ['optimization=0']))

# run.sh builds this, with clang.
executable('fuzzer', 'fuzzer.cpp', dependencies: fuzz_dep, link_args: '-fsanitize=fuzzer', build_by_default: false)
