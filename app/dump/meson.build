executable('millrace-dump', 'description.cpp', 'main.cpp', 'options.cpp', 'pcapng.cpp', 'rings.cpp',
  dependencies: [common_dep, dependency('nlohmann_json')], override_options: ['optimization=2'], install: true)
