executable('millrace-capture',
  'main.cpp', 'options.cpp', 'output.cpp', 'records.cpp', 'report.cpp', 'senders.cpp', 'sequence.cpp', 'writer.cpp',
  dependencies: [millrace_dep, capture_file_dep], install: true)
