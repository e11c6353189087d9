// Made-up surroundings for the EAL, undone on destruction.
#pragma once

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>

namespace unit {

class Tree {
public:
    Tree() {
        if (mkdtemp(root.data()) == nullptr) std::abort();
    }
    ~Tree() {
        nftw(
            root.c_str(), [](const char* path, const struct stat*, int, FTW*) { return std::remove(path); }, 8,
            FTW_DEPTH | FTW_PHYS);
    }

    void write(const std::string& path, const std::string& text) const {
        for (std::size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
            mkdir((root + path.substr(0, end)).c_str(), 0700);
        }
        std::ofstream{root + path} << text << '\n';
    }

    std::string root = "/tmp/millrace-test-XXXXXX";
};

class Variable {
public:
    Variable(const char* name, const std::string& value) : name_{name} {
        if (const char* before = std::getenv(name)) before_ = before;
        setenv(name, value.c_str(), 1);
    }
    ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

private:
    const char* name_;
    std::optional<std::string> before_;
};

}  // namespace unit
