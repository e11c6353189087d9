unit_dep = declare_dependency(
  include_directories: include_directories('.'),
  link_whole: static_library('unit', 'support/unit.cpp', dependencies: [base_dep, dependency('cunit')]),
  dependencies: [base_dep, dependency('cunit')])

foreach part : ['base', 'ring', 'eal', 'mempool', 'mbuf', 'net', 'ethdev', 'telemetry', 'testpmd', 'simcard', 'mlx5',
                'drivers', 'dpdk']
  subdir(part)
endforeach
subdir('flow')
subdir('soak')
subdir('fuzz')
subdir('limits')
subdir('failures')
subdir('threads')
subdir('troubled')
