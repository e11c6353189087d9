executable('millrace-top', 'diagnosis.cpp', 'layout.cpp', 'main.cpp', 'reading.cpp',
  dependencies: [common_dep, dependency('nlohmann_json')], override_options: ['optimization=1'], install: true)
