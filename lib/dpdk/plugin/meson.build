# Our mlx5 driver under stock DPDK: see doc/plugin.md.
plugin_dir = get_option('libdir') / 'millrace'
plugin_module = {'name_prefix': '', 'install': true, 'install_dir': plugin_dir, 'link_depends': 'exports.map',
                 'link_args': ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,defs']}
shared_module('plugin', 'loader.cpp', dependencies: base_dep, kwargs: plugin_module)
plugin_variables = {'plugin': '${libdir}/millrace/plugin.so'}

sdk_place = get_option('dpdk_sdk')
dpdk = dependency('libdpdk', required: sdk_place == '' ? get_option('dpdk') : false, include_type: 'system')
dpdk_libdir = dpdk.found() ? dpdk.get_variable('libdir') : ''
has_plugin = false
if get_option('dpdk').disabled() or not (dpdk.found() or sdk_place != '')
  summary('DPDK plug-in', 'not built: it needs libdpdk-dev, or -Ddpdk_sdk=PREFIX')
  subdir_done()
endif

sdk = run_command(python, files('find_sdk.py'), meson.current_build_dir() / 'sdk',
  dpdk.found() ? [dpdk.version(), dpdk.get_variable('includedir')] : ['', ''], sdk_place,
  get_option('wrap_mode'), check: false)
if sdk.returncode() != 0
  assert(sdk_place == '' and get_option('dpdk').auto(), sdk.stderr().strip())
  summary('DPDK plug-in', 'not built: ' + sdk.stderr().strip())
  subdir_done()
endif
said = {'version': [], 'libdir': [], 'compile': [], 'link': []}
foreach line : sdk.stdout().strip().split('\n')
  kind = line.split('\t')[0]
  said += {kind: said[kind] + [line.split('\t')[1]]}
endforeach
if said['link'] != []
  dpdk = declare_dependency(compile_args: said['compile'], link_args: said['link'], version: said['version'][0])
  dpdk_libdir = said['libdir'][0]
endif
dpdk_release = dpdk.version().substring(0, 5)
has_plugin = true
summary('DPDK plug-in', 'for DPDK ' + dpdk_release)

# The same sources as in libmillrace. Only `include` is new, which hides our packet header and pool with DPDK's.
plugin_part = {
  'include_directories': ['include', '../translation', '../../../drivers', '../../../drivers/mlx5', eal_include, mbuf_include,
                          net_include, ethdev_include, include_directories('sdk', is_system: true)],
  'dependencies': [dpdk, ring_dep, prm_dep, dependency('libibverbs'), dependency('libmlx5'), dependency('libmnl')],
  'cpp_args': ['-DALLOW_INTERNAL_API', '-DALLOW_EXPERIMENTAL_API', '-fno-strict-aliasing',
               '-mtune=generic',  # DPDK's -march alone would split each 32-byte copy in two
               '-DMILLRACE_VERSION="@0@"'.format(meson.project_version())],
  'gnu_symbol_visibility': 'hidden'}
slow = plugin_part + control_path
plugin_parts = [
  static_library('plugin_datapath', datapath_sources, 'packets.cpp', kwargs: plugin_part, override_options: 'unity=off'),
  static_library('plugin_net', net_sources, kwargs: plugin_part),
  static_library('plugin_ethdev', ethdev_sources, kwargs: slow),
  static_library('plugin_mlx5', mlx5_sources, kwargs: slow),
  static_library('plugin_host', mbuf_shared_sources, '../../eal/pci.cpp', '../../../drivers/netdev/netdev.cpp',
    kwargs: slow),
  static_library('plugin_driver', translation_sources,
    'environment.cpp', 'ethdev.cpp', 'external_memory.cpp', 'flow.cpp', 'pci_driver.cpp', 'pools.cpp',
    kwargs: slow),
  base_lib, ring_lib]
shared_module('plugin-for-' + dpdk_release, link_whole: plugin_parts,
  dependencies: [dpdk, declare_dependency(link_args: dpdk_libdir / 'librte_bus_pci.so')], kwargs: plugin_module)
static_library('millrace-plugin', link_whole: plugin_parts, install: true, install_dir: plugin_dir)
plugin_variables += {'plugin_archive': '-Wl,--whole-archive ${libdir}/millrace/libmillrace-plugin.a ' +
                     '-Wl,--no-whole-archive -lfmt -lmlx5 -libverbs -lmnl -lstdc++'}
