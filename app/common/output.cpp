#include "output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <climits>
#include <cstring>

#include <millrace/detail/text.hpp>

namespace millrace::app {

namespace {

// Direct writes need addresses, offsets and lengths that are multiples of the device's block. None has a larger one.
constexpr std::size_t block_bytes = 4096;
constexpr std::size_t most_staged_bytes = 1 << 20;

// A terminal or /dev/null holds no data that a message could spoil.
bool leads_to(const std::string& path, int descriptor) {
    struct stat named {
    }, opened{};
    return (path == "-" ? fstat(STDOUT_FILENO, &named) : stat(path.c_str(), &named)) == 0 &&
           fstat(descriptor, &opened) == 0 && !S_ISCHR(named.st_mode) && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

}  // namespace

bool names_standard_output(const std::string& path) { return path == "-" || leads_to(path, STDOUT_FILENO); }

bool shares_standard_error(const std::string& path) { return leads_to(path, STDERR_FILENO); }

Output::Output(std::string path, bool overwrite) : path_{std::move(path)}, standard_{names_standard_output(path_)} {
    if (standard_) {
        path_ = "standard output";
        file_ = detail::FileDescriptor{fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)};
        if (!file_) throw failure("opening");
        return;
    }
    file_ = detail::FileDescriptor{open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
    provisional_ = static_cast<bool>(file_);
    if (file_) return;
    struct stat found {};
    if (errno != EEXIST || stat(path_.c_str(), &found) != 0) throw failure("creating");
    regular_ = S_ISREG(found.st_mode);
    if ((regular_ || S_ISBLK(found.st_mode)) && !overwrite) {
        throw Error{EEXIST, format("{} exists", detail::printable(path_)), "add --overwrite, or choose another name"};
    }
    file_ = detail::FileDescriptor{open(path_.c_str(), O_WRONLY | O_CLOEXEC)};
    if (!file_) throw failure("opening");
}

Output::~Output() {
    if (provisional_) unlink(path_.c_str());
}

Error Output::failure(const char* operation) const {
    const int error = errno;
    const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
    const char* const otherwise = error == EPIPE ? "its reader has ended; see why" : "check the path";
    return Error::from_errno(error, format("{} {}", operation, detail::printable(path_)),
                             full ? "make room, or write elsewhere" : otherwise);
}

void Output::begin() {
    if (is_file() && ftruncate(file_.get(), 0) != 0) throw failure("emptying");
    may_be_direct_ = is_file();
    provisional_ = false;
}

void Output::add(std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    pending_ += bytes.size();
    if (!pieces_.empty() && static_cast<std::byte*>(pieces_.back().iov_base) + pieces_.back().iov_len == bytes.data()) {
        pieces_.back().iov_len += bytes.size();
    } else {
        pieces_.push_back({const_cast<std::byte*>(bytes.data()), bytes.size()});
    }
}

void Output::set_direct(bool direct) noexcept {
    if (direct == direct_) return;
    may_be_direct_ &= fcntl(file_.get(), F_SETFL, direct ? O_DIRECT : 0) == 0;
    direct_ = direct && may_be_direct_;
}

// The first `bytes`, or fewer whole blocks, at the start of a block.
iovec Output::in_one_piece(std::span<const iovec> pieces, std::size_t bytes) {
    const auto address = [](const void* start) { return reinterpret_cast<std::uintptr_t>(start); };
    if (address(pieces[0].iov_base) % block_bytes == 0 && pieces[0].iov_len >= bytes / 2 + block_bytes)
        return {pieces[0].iov_base, std::min(bytes, pieces[0].iov_len / block_bytes * block_bytes)};
    bytes = std::min(bytes, most_staged_bytes);
    staging_.resize(std::max(staging_.size(), bytes + block_bytes));
    std::byte* const start = staging_.data() + -address(staging_.data()) % block_bytes;
    for (std::size_t done = 0; done != bytes; pieces = pieces.subspan(1)) {
        const std::size_t part = std::min(pieces[0].iov_len, bytes - done);
        std::memcpy(start + done, pieces[0].iov_base, part);
        done += part;
    }
    return {start, bytes};
}

// Only the parts of blocks at both ends go through the page cache.
void Output::write() {
    for (std::span rest{pieces_}; !rest.empty();) {
        const std::size_t to_next_block = -size_ % block_bytes;
        const bool has_blocks = may_be_direct_ && pending_ >= to_next_block + block_bytes;
        set_direct(has_blocks && to_next_block == 0);
        const iovec piece =
            has_blocks ? in_one_piece(rest, direct_ ? pending_ - pending_ % block_bytes : to_next_block) : iovec{};
        const ssize_t result = piece.iov_len != 0
                                   ? writev(file_.get(), &piece, 1)
                                   : writev(file_.get(), rest.data(), std::min<std::size_t>(rest.size(), IOV_MAX));
        if (result < 0 && errno == EINTR) continue;
        if (result < 0 && direct_) {  // an ordinary write gets further, or gives the true reason
            may_be_direct_ = false;
            continue;
        }
        if (result < 0 && errno == EAGAIN) {  // an inherited pipe may be non-blocking
            pollfd room{file_.get(), POLLOUT};
            poll(&room, 1, -1);
            continue;
        }
        if (result < 0) throw failure("writing");
        std::size_t done = result;
        size_ += done;
        pending_ -= done;
        for (; !rest.empty() && done >= rest[0].iov_len; rest = rest.subspan(1)) done -= rest[0].iov_len;
        if (done != 0) rest[0] = {static_cast<std::byte*>(rest[0].iov_base) + done, rest[0].iov_len - done};
    }
    pieces_.clear();
}

void Output::skip(std::uint64_t bytes) {
    const auto end = static_cast<off_t>(size_ + bytes);
    if (ftruncate(file_.get(), end) != 0 || lseek(file_.get(), end, SEEK_SET) < 0) throw failure("lengthening");
    size_ = end;
}

void Output::write_at(std::uint64_t offset, std::span<const std::byte> bytes) {
    set_direct(false);
    for (ssize_t done = 0; !bytes.empty(); bytes = bytes.subspan(done), offset += done) {
        done = pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (done < 0) throw failure("writing");
    }
}

void Output::cut_to(std::uint64_t size) noexcept {
    if (!regular_ || size == size_) return;
    const off_t end = lseek(file_.get(), -static_cast<off_t>(size_ - size), SEEK_CUR);
    if (end >= 0 && ftruncate(file_.get(), end) == 0) size_ = size;
}

void Output::finish() {
    if (close(file_.release()) != 0) throw failure("closing");
}

}  // namespace millrace::app
