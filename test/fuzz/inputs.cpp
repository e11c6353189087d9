#include <fstream>

#include "targets.hpp"

namespace fuzz {

namespace {

char byte_of(const std::string& line, std::size_t at) { return static_cast<char>(stoi(line.substr(at, 2), {}, 16)); }

std::string decoded(const std::string& line) {
    std::string bytes;
    if (line.starts_with("hex ")) {
        for (std::size_t at = 3; (at = line.find_first_not_of(' ', at)) != std::string::npos; at += 2)
            bytes += byte_of(line, at);
        return bytes;
    }
    for (std::size_t at = 0; at < line.size(); ++at) {
        if (line[at] != '\\') {
            bytes += line[at];
        } else if (line[++at] == 'x') {
            bytes += byte_of(line, at + 1);
            at += 2;
        } else {
            bytes += line[at] == 'n' ? '\n' : line[at];
        }
    }
    return bytes;
}

}  // namespace

std::vector<std::string> read_inputs(std::string_view name) {
    std::ifstream file{millrace::format("{}/{}.txt", FUZZ_INPUTS, name)};
    std::vector<std::string> inputs;
    for (std::string line; std::getline(file, line);) {
        if (!line.empty() && !line.starts_with('#')) inputs.push_back(decoded(line));
    }
    return inputs;
}

}  // namespace fuzz
