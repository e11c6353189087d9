# test/e2e/test_software_ports.py runs it on each driver.
executable('test-conformance', 'conformance_test.cpp', dependencies: [unit_dep, millrace_dep])
