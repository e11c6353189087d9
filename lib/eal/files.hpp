// Reading sysfs and procfs, where a missing file is an ordinary answer.
#pragma once

#include <dirent.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <millrace/detail/text.hpp>

namespace millrace::detail {

inline std::optional<std::uint64_t> read_number(const std::string& path) {
    return to_number(read_line(path).value_or(""));
}

/// The names in a folder, in no order, without the hidden ones.
inline std::vector<std::string> list_folder(const std::string& path) {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, int (*)(DIR*)> folder{opendir(path.c_str()), closedir};
    while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
        if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
    }
    return names;
}

}  // namespace millrace::detail
