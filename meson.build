project('millrace', 'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2',
                    # Most of a file's time goes on the standard headers, in the compiler and in clang-tidy alike.
                    'unity=on', 'unity_size=16'])

cpp = meson.get_compiler('cpp')
# Designated initialisers are the way configuration structs are written here.
add_project_arguments('-Wno-missing-field-initializers', language: 'cpp')

threads = dependency('threads')

# Each part of libmillrace adds its archive here. It exports only what the headers in its include folder declare.
millrace_parts = []
control_path = {'gnu_symbol_visibility': 'hidden', 'override_options': ['optimization=1']}

subdir('drivers/mlx5/prm')  # layouts only, and shared with the simulated card
subdir('lib')
subdir('drivers')
subdir('lib/dpdk')  # over the drivers

# A project that has this one as a subproject links the archives, and needs nothing further.
meson.override_dependency('millrace', millrace_dep)
meson.override_dependency('millrace-dpdk', compat_dep)
if meson.is_subproject()
  subdir_done()
endif

python = find_program('/usr/bin/python3', 'python3')
subdir('lib/dpdk/plugin')
subdir('lib/simcard')
subdir('packaging')
subdir('app')
subdir('usertools')
if get_option('tests')
  subdir('test')
endif
