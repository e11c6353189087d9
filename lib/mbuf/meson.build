mbuf_include = include_directories('include')
mbuf_lib = static_library('millrace_mbuf', 'dma_memory.cpp', 'ethernet.cpp', 'mbuf.cpp', 'packet_pool.cpp',
  include_directories: mbuf_include, dependencies: mempool_dep,
  gnu_symbol_visibility: 'hidden')
mbuf_dep = declare_dependency(include_directories: mbuf_include, link_with: mbuf_lib, dependencies: mempool_dep)
millrace_parts += mbuf_lib
install_subdir('include/millrace', install_dir: get_option('includedir'))
