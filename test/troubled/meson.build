executable('troubled', 'troubled.cpp', dependencies: millrace_dep)
