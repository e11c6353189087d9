subdir('datapath')
