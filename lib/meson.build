# A library sees the headers of those before it and no others, so an upward include fails to build.
subdir('base')
subdir('ring')
subdir('eal')
subdir('mempool')
subdir('mbuf')
subdir('net')
subdir('ethdev')
subdir('telemetry')
