// What one run of a race does. millrace-bench passes it as KEY=NUMBER words after "--".
#pragma once

#include <map>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace millrace::bench {

struct Scenario {
    unsigned samples = 100;
    unsigned burst = 32;
    unsigned frame_bytes = 64;
    unsigned descriptors = 1024;
    unsigned buffers = 8191;
    unsigned cache = 256;
    unsigned fast_free = 1;
    unsigned small_pages = 0;

    Scenario(int argc, char** argv) {
        const std::map<std::string_view, unsigned*> keys{
            {"samples", &samples}, {"burst", &burst}, {"frame_bytes", &frame_bytes}, {"descriptors", &descriptors},
            {"buffers", &buffers}, {"cache", &cache}, {"fast_free", &fast_free},     {"small_pages", &small_pages}};
        bool ours = false;
        for (const std::string_view word : std::span{argv, static_cast<std::size_t>(argc)}) {
            if (!ours) {
                ours = word == "--";
                continue;
            }
            const auto parts = detail::split(word, '=');
            if (parts.size() != 2 || !keys.contains(parts[0])) {
                throw Error{EINVAL, format("unknown setting '{}'", word), "run this through millrace-bench"};
            }
            *keys.at(parts[0]) = detail::parse_number(parts[0], parts[1], 0, UINT32_MAX);
        }
    }
};

}  // namespace millrace::bench
