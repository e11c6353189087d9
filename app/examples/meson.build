foreach example : ['forward', 'pipeline', 'rss_counter']
  executable(example, example + '.cpp', dependencies: millrace_dep)
  install_data(example + '.cpp', install_dir: get_option('datadir') / 'millrace/examples')
endforeach
