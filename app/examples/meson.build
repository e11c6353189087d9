foreach example : ['direct_queues', 'flow_counter', 'forward', 'learning_switch', 'nat', 'pipeline', 'rss_counter',
                   'stream_receiver', 'vxlan_endpoint']
  # With the warning that our own code goes without, as a user's build has it.
  executable(example, example + '.cpp', cpp_args: '-Wmissing-field-initializers', dependencies: millrace_dep)
  install_data(example + '.cpp', install_dir: get_option('datadir') / 'millrace/examples')
endforeach
