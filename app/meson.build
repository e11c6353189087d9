subdir('sim')
subdir('testpmd')
subdir('bench')
subdir('examples')
