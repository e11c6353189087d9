// Both sides of a race must have their packets on pages of the same size.
#pragma once

#include <fstream>
#include <string>

namespace millrace::bench {

/// Whether this process holds at least `bytes` on huge pages of any kind.
inline bool holds_huge_pages(std::size_t bytes) {
    std::ifstream summary{"/proc/self/smaps_rollup"};
    std::size_t kilobytes = 0;
    for (std::string word; summary >> word;) {
        if (word != "AnonHugePages:" && word != "ShmemPmdMapped:" && !word.ends_with("_Hugetlb:")) continue;
        summary >> word;
        kilobytes += std::stoul(word);
    }
    return kilobytes * 1024 >= bytes;
}

}  // namespace millrace::bench
