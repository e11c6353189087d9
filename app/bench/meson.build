# millrace-bench runs these, and finds them relative to itself.
bench_dir = get_option('libdir') / 'millrace'

executable('race-millrace', 'race_millrace.cpp', dependencies: millrace_dep, install: true, install_dir: bench_dir)
executable('flow-scaling', 'flow_scaling.cpp', dependencies: millrace_dep, install: true, install_dir: bench_dir)
executable('race-stream', 'race_stream.cpp', dependencies: millrace_dep, install: true, install_dir: bench_dir)
executable('race-gen', 'race_gen.cpp', dependencies: gen_dep, install: true, install_dir: bench_dir)
# The small routines are mostly inline, and DPDK's are at their best with AVX2.
routine_flags = cpp.get_supported_arguments('-march=x86-64-v3')
executable('routines-millrace', 'routines_millrace.cpp', dependencies: [millrace_dep, net_dep],
  cpp_args: routine_flags, install: true, install_dir: bench_dir)

executable('race-compat', 'race_dpdk.cpp', cpp_args: '-DRACE_COMPAT', dependencies: compat_dep,
  install: true, install_dir: bench_dir)

if dpdk.found()
  dpdk_side = {'dependencies': [dpdk, base_dep], 'include_directories': mbuf_include, 'install': true,
               'install_dir': bench_dir, 'install_rpath': dpdk_libdir}
  if not dpdk_libdir.startswith('/usr/lib')  # the old kind of run path serves DPDK's own libraries too
    dpdk_side += {'link_args': '-Wl,--disable-new-dtags'}
  endif
  executable('race-dpdk', 'race_dpdk.cpp', cpp_args: '-DALLOW_EXPERIMENTAL_API', kwargs: dpdk_side)
  shared_module('meter', 'meter.cpp', name_prefix: '', kwargs: dpdk_side)
  executable('routines-dpdk', 'routines_dpdk.cpp', cpp_args: routine_flags, kwargs: dpdk_side)
endif

install_subdir('millrace_bench', install_dir: bench_dir, exclude_directories: '__pycache__')
configure_file(input: 'millrace-bench.py', output: 'millrace-bench',
  configuration: {'BENCH_DIR': bench_dir, 'BIN_DIR': get_option('bindir')},
  install: true, install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
