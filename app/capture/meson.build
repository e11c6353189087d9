executable('millrace-capture',
  'filler.cpp', 'main.cpp', 'options.cpp', 'records.cpp', 'report.cpp', 'senders.cpp', 'sequence.cpp', 'stream.cpp',
  'writer.cpp',
  dependencies: [common_dep, capture_file_dep], install: true)
