# DPDK's names stay in a folder of their own, so that they never hide an installed DPDK.
compat_subdir = 'millrace/dpdk'
install_subdir('include', install_dir: get_option('includedir') / compat_subdir, strip_directory: true)

# Each header, and the others of DPDK whose contents it holds.
foreach home, names : {
  'common': ['branch_prediction', 'config', 'errno', 'memcpy', 'pause', 'per_lcore', 'prefetch', 'random',
             'stdatomic', 'string_fns', 'version'],
  'log': ['debug', 'hexdump'],
  'eal': ['cycles', 'launch', 'lcore'],
  'epoll': ['interrupts'],
  'spinlock': ['atomic'],
  'malloc': ['memory', 'memzone'],
  'ring': ['ring_elem'],
  'mbuf': ['mbuf_core', 'mbuf_dyn'],
  'ether': ['arp'],
  'hash_crc': ['jhash'],
  'ip': ['icmp', 'ip6', 'net', 'sctp', 'tcp', 'udp', 'vxlan'],
  'ethdev': ['dev'],
}
  foreach name : names
    configure_file(input: 'alias.h.in', output: f'rte_@name@.h', configuration: {'HOME': f'rte_@home@.h'},
      install_dir: get_option('includedir') / compat_subdir)
  endforeach
endforeach

translation_sources = files('translation/errors.cpp', 'translation/flow.cpp', 'translation/flow_actions.cpp',
  'translation/flow_items.cpp', 'translation/hairpin.cpp', 'translation/rss.cpp', 'translation/settings.cpp', 'translation/setup.cpp')
compat_lib = static_library('millrace-dpdk', translation_sources,
  'blocks.cpp', 'dev.cpp', 'eal.cpp', 'ethdev.cpp', 'ethdev_queues.cpp', 'ethdev_settings.cpp', 'flow.cpp', 'hash.cpp',
  'helpers.cpp', 'interrupts.cpp', 'log.cpp', 'mbuf.cpp', 'mbuf_dyn.cpp', 'memory.cpp', 'net.cpp', 'ring.cpp',
  'telemetry.cpp',
  # One packet is an rte_mbuf here and an Mbuf there.
  cpp_args: ['-fno-strict-aliasing', '-fno-plt', '-DMILLRACE_VERSION="@0@"'.format(meson.project_version())],
  include_directories: 'include', dependencies: millrace_dep.partial_dependency(includes: true), install: not meson.is_subproject())
compat_headers_dep = declare_dependency(include_directories: include_directories('include', '.', is_system: true))
compat_dep = declare_dependency(link_with: compat_lib, dependencies: [compat_headers_dep, millrace_dep])
