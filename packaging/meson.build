# What applications link: libmillrace and libmillrace-dpdk, each shared and static.
static_library('millrace', link_whole: millrace_parts, install: true)

libmillrace = shared_library('millrace', link_whole: millrace_parts,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'millrace.map', link_depends: 'millrace.map',
  soversion: 1, install: true)

shared_library('millrace-dpdk', link_whole: compat_lib, link_with: libmillrace,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'millrace-dpdk.map',
  link_depends: 'millrace-dpdk.map', soversion: 1, install: true, install_rpath: '$ORIGIN')

# The shared libraries are named by a module of their own, which pkg-config lists last. So with --static the archives
# come first, and the linker leaves the shared ones out as not needed.
pkgconfig = import('pkgconfig')
in_system_path = get_option('prefix') == '/usr'
pkgconfig.generate(name: 'millrace-libs', description: 'Part of millrace and millrace-dpdk; use one of those',
  libraries: ['-L${libdir}'] + (in_system_path ? [] : ['-Wl,-rpath,${libdir}']) +
             ['-Wl,--as-needed', '-lmillrace-dpdk', '-lmillrace', '-pthread'])
archives = ['-l:libmillrace.a', '-lfmt', '-lmlx5', '-libverbs', '-lmnl', '-lpcap', '-lstdc++', '-lm']
pkgconfig.generate(name: 'millrace', description: 'Poll-mode drivers for NVIDIA ConnectX cards, in C++20',
  requires: 'millrace-libs', libraries_private: ['-L${libdir}', archives])
pkgconfig.generate(name: 'millrace-dpdk', description: 'Millrace under the C interface of DPDK 22.11',
  subdirs: compat_subdir, requires: 'millrace-libs', unescaped_variables: plugin_variables,
  libraries_private: ['-L${libdir}', '-l:libmillrace-dpdk.a', archives])

install_subdir('../doc', install_dir: get_option('datadir') / 'doc/millrace', strip_directory: true,
  exclude_directories: 'man')
foreach program : ['bench', 'capture', 'devbind', 'dump', 'gen', 'hugepages', 'sim', 'testpmd', 'top']
  install_man(f'../doc/man/millrace-@program@.1')
endforeach
if not meson.is_cross_build()
  meson.add_install_script(python, files('install_completions.py'), get_option('bindir'), get_option('datadir'))
endif
