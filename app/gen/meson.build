# millrace-bench measures this part.
gen_lib = static_library('gen', 'frames.cpp', 'outlet.cpp', 'sender.cpp', dependencies: common_dep)
gen_dep = declare_dependency(link_with: gen_lib, dependencies: common_dep)

executable('millrace-gen',
  'chart.cpp', 'main.cpp', 'measure.cpp', 'neighbour.cpp', 'options.cpp', 'rate.cpp', 'replay.cpp', 'report.cpp',
  'send.cpp', 'sending_port.cpp', 'stream.cpp', 'tally.cpp', 'trial.cpp',
  cpp_args: '-DMILLRACE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [gen_dep, capture_file_dep, dependency('libmnl')], override_options: ['optimization=2'], install: true)
