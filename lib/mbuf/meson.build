mbuf_include = include_directories('include')
mbuf_shared_sources = files('dma_memory.cpp', 'ethernet.cpp', 'pool_ref.cpp')  # with the DPDK plug-in
mbuf_lib = static_library('millrace_mbuf', mbuf_shared_sources, 'mbuf.cpp', 'packet_pool.cpp',
  include_directories: mbuf_include, dependencies: mempool_dep,
  gnu_symbol_visibility: 'hidden')
mbuf_dep = declare_dependency(include_directories: mbuf_include, link_with: mbuf_lib, dependencies: mempool_dep)
millrace_parts += mbuf_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
