test('net', executable('test-net', 'net_test.cpp', dependencies: [unit_dep, net_dep]))

# For the tests that compare with scapy.
executable('dissect', 'dissect.cpp', dependencies: net_dep)
