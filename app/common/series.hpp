// The files of a recording: one, or numbered ones that rotate. millrace-capture and millrace-dump both write through
// it.
#pragma once

#include <chrono>
#include <optional>

#include "output.hpp"

namespace millrace::app {

/// 0 for no limit.
struct Rotation {
    std::uint64_t bytes = 0;
    double seconds = 0;
    /// The oldest beyond so many are deleted.
    unsigned files = 0;

    bool is_on() const noexcept { return bytes != 0 || seconds != 0; }
};

/// `path` with `label` before its extension.
std::string labelled(const std::string& path, const std::string& label);

class Series {
public:
    /// With a `companion_suffix`, each file has a second one of that name beside it.
    Series(std::string path, bool overwrite, const Rotation& rotation, std::string companion_suffix = {});

    /// Empties the first file. Each starts with the `preamble`, as that is at the time.
    void begin();
    /// How many of `count` records go into the present file. If none, write what was added and call next().
    std::size_t room_for(std::size_t count, std::size_t bytes_each);
    void next();
    void finish();

    Output& file() noexcept { return *file_; }
    /// Null without a suffix.
    Output* companion() noexcept { return companion_ ? &*companion_ : nullptr; }
    /// Written to the main files, deleted ones too.
    std::uint64_t bytes() const noexcept { return earlier_bytes_ + (file_ ? file_->size() : 0); }

    std::vector<std::byte> preamble;

private:
    std::string path_of(std::uint64_t number) const;
    void refuse_earlier_files() const;
    void open();

    const std::string path_, companion_suffix_;
    const bool overwrite_;
    const Rotation rotation_;
    std::uint64_t number_ = 0, earlier_bytes_ = 0;
    std::optional<std::chrono::steady_clock::time_point> first_record_;
    std::optional<Output> file_, companion_;
};

}  // namespace millrace::app
