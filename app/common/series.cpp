#include "series.hpp"

#include <algorithm>
#include <filesystem>

#include <millrace/detail/text.hpp>

namespace millrace::app {

namespace fs = std::filesystem;

std::string labelled(const std::string& path, const std::string& label) {
    const std::string extension = fs::path{path}.extension();
    return path.substr(0, path.size() - extension.size()) + label + extension;
}

Series::Series(std::string path, bool overwrite, const Rotation& rotation, std::string companion_suffix)
    : path_{std::move(path)},
      companion_suffix_{std::move(companion_suffix)},
      overwrite_{overwrite},
      rotation_{rotation} {
    std::error_code absent;
    if (rotation.is_on() && (names_standard_output(path_) || fs::is_other(fs::status(path_, absent))))
        throw Error{EINVAL, format("{} is no file, and so cannot rotate", detail::printable(path_)), "name a file"};
    if (rotation.is_on() && !overwrite) refuse_earlier_files();
    open();
}

std::string Series::path_of(std::uint64_t number) const {
    return rotation_.is_on() ? labelled(path_, format("_{:05}", number)) : path_;
}

// Now, and not hours later when the name's turn has come.
void Series::refuse_earlier_files() const {
    const fs::path given{path_};
    const std::string start = given.stem().string() + '_';
    for (const std::string& name : detail::list_folder(given.has_parent_path() ? given.parent_path() : ".")) {
        if (!name.starts_with(start)) continue;
        const std::string path = path_of(std::strtoull(&name[start.size()], nullptr, 10));
        if (fs::path{path}.filename() == name)
            throw Error{EEXIST, format("{} exists", detail::printable(path)),
                        "add --overwrite, or choose another name"};
    }
}

void Series::open() {
    file_.emplace(path_of(number_), overwrite_);
    if (!companion_suffix_.empty()) companion_.emplace(path_of(number_) + companion_suffix_, overwrite_);
}

void Series::begin() {
    file_->begin();
    if (companion_) companion_->begin();
    file_->add(preamble);
    file_->write();
}

std::size_t Series::room_for(std::size_t count, std::size_t bytes_each) {
    if (!rotation_.is_on()) return count;
    const auto now = std::chrono::steady_clock::now();
    const std::size_t least = first_record_ ? 0 : 1;
    if (!first_record_) first_record_ = now;
    if (rotation_.seconds != 0 && now - *first_record_ >= std::chrono::duration<double>{rotation_.seconds}) return 0;
    if (rotation_.bytes == 0) return count;
    const std::uint64_t room = rotation_.bytes - std::min(rotation_.bytes, file_->size() + file_->pending());
    return std::clamp<std::size_t>(room / bytes_each, least, count);
}

void Series::next() {
    finish();
    earlier_bytes_ += file_->size();
    first_record_.reset();
    ++number_;
    if (rotation_.files != 0 && number_ >= rotation_.files) {
        unlink(path_of(number_ - rotation_.files).c_str());
        if (companion_) unlink((path_of(number_ - rotation_.files) + companion_suffix_).c_str());
    }
    open();
    begin();
}

void Series::finish() {
    file_->finish();
    if (companion_) companion_->finish();
}

}  // namespace millrace::app
