// The launcher's private folder, and the sysfs tree in it by which programs find the card.
#pragma once

#include <string>

#include "board/board.hpp"

namespace simcard {

class RunFolder {
public:
    RunFolder();
    RunFolder(const RunFolder&) = delete;
    RunFolder& operator=(const RunFolder&) = delete;
    ~RunFolder();

    const std::string& path() const { return path_; }
    std::string board() const { return path_ + "/board"; }
    std::string sysfs() const { return path_ + "/sys"; }

    void add_port(const Port& port) const;
    /// Rewrites the attributes that change.
    void update_port(const Port& port) const;
    void remove_ports() const;

private:
    std::string path_;
};

/// Whether two names are, or would be, one file.
bool same_file(const std::string& one, const std::string& other);
std::string absolute_path(const std::string& path);

}  // namespace simcard
