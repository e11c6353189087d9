#include "writer.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <ratio>
#include <tuple>
#include <utility>

#include <millrace/error.hpp>

namespace millrace::capture_file {

namespace {

struct RecordHeader {
    std::uint32_t seconds, nanoseconds, captured, length;
};

}  // namespace

Writer::Writer(const std::string& path) : path_{path}, file_{open_locked(path, true)} {
    waiting_.reserve(sizeof(RecordHeader) + longest_frame);
}

void Writer::begin() {
    if (size_ != 0) return;
    if (is_regular(file_.get())) {
        if (ftruncate(fileno(file_.get()), 0) != 0) throw Error::from_errno(errno, format("emptying {}", path_));
        // A write at this limit would raise a signal, which ends the program within a frame.
        if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0) size_limit_ = limit.rlim_cur;
    }
    const FileHeader header;
    error_ = 0;
    append(&header, sizeof header);
    write_waiting();
    waiting_.clear();
    if (error_ != 0) throw Error::from_errno(error_, format("writing {}", path_), remedy);
    size_ = sizeof header;
}

void Writer::append(const void* bytes, std::size_t count) noexcept {
    const auto* const first = static_cast<const std::uint8_t*>(bytes);
    waiting_.insert(waiting_.end(), first, first + count);
}

void Writer::add(std::span<const std::uint8_t> frame, std::uint64_t nanoseconds) noexcept {
    if (waiting_.size() + sizeof(RecordHeader) + frame.size() > waiting_.capacity()) write_frames();
    const auto length = static_cast<std::uint32_t>(frame.size());
    const RecordHeader header{static_cast<std::uint32_t>(nanoseconds / std::nano::den),
                              static_cast<std::uint32_t>(nanoseconds % std::nano::den), length, length};
    append(&header, sizeof header);
    append(frame.data(), frame.size());
    ++unwritten_frames_;
}

std::size_t Writer::flush() noexcept {
    write_frames();
    return std::exchange(unwritten_frames_, 0);
}

std::size_t Writer::write_waiting() noexcept {
    std::size_t done = 0;
    while (done < waiting_.size() && error_ == 0) {
        if (size_ + done >= size_limit_) {
            error_ = EFBIG;
        } else if (const ssize_t count = write(fileno(file_.get()), &waiting_[done], waiting_.size() - done);
                   count >= 0) {
            done += count;
        } else if (errno != EINTR) {
            error_ = errno;
        }
    }
    return done;
}

void Writer::write_frames() noexcept {
    const std::size_t done = write_waiting();
    std::size_t whole = 0;
    for (RecordHeader header{}; whole < done; --unwritten_frames_) {
        std::memcpy(&header, &waiting_[whole], sizeof header);
        if (whole + sizeof header + header.captured > done) break;
        whole += sizeof header + header.captured;
    }
    size_ += whole;
    waiting_.clear();
    // A pipe cannot take anything back, but then its reader has gone.
    if (whole != done) std::ignore = ftruncate(fileno(file_.get()), static_cast<off_t>(size_));
}

}  // namespace millrace::capture_file
