foreach example : ['direct_queues', 'forward', 'pipeline', 'rss_counter', 'stream_receiver']
  executable(example, example + '.cpp', dependencies: millrace_dep)
  install_data(example + '.cpp', install_dir: get_option('datadir') / 'millrace/examples')
endforeach
