// A file of recorded data. Its whole blocks go past the page cache, where the file system allows that.
#pragma once

#include <sys/uio.h>

#include <span>
#include <string>
#include <vector>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/error.hpp>

namespace millrace::app {

/// "-", or another name for the pipe or file that standard output is.
bool names_standard_output(const std::string& path);
bool shares_standard_error(const std::string& path);

class Output {
public:
    /// Leaves what the file holds until begin(). A pipe, a device or standard output needs no `overwrite`.
    Output(std::string path, bool overwrite);
    Output(const Output&) = delete;
    Output& operator=(const Output&) = delete;
    /// Removes a file that it made and never began.
    ~Output();

    void begin();
    /// The bytes must stay as they are until write().
    void add(std::span<const std::byte> bytes);
    /// Writes what was added. After a failure, size() says how far it came.
    void write();
    /// These two need is_file(), and nothing added since the last write(). What is skipped reads as zeros.
    void skip(std::uint64_t bytes);
    void write_at(std::uint64_t offset, std::span<const std::byte> bytes);
    /// Takes the end off again, if the file allows that.
    void cut_to(std::uint64_t size) noexcept;
    /// Some file systems report a full disk only now.
    void finish();

    const std::string& path() const noexcept { return path_; }
    std::uint64_t size() const noexcept { return size_; }
    /// Added and not yet written.
    std::uint64_t pending() const noexcept { return pending_; }
    /// Not a pipe, a device or standard output.
    bool is_file() const noexcept { return regular_ && !standard_; }

private:
    Error failure(const char* operation) const;
    void set_direct(bool direct) noexcept;
    iovec in_one_piece(std::span<const iovec> pieces, std::size_t bytes);

    std::string path_;
    detail::FileDescriptor file_;
    bool regular_ = true;
    bool standard_ = false;  // the shell has emptied it, or wants it added to
    bool provisional_ = false;
    bool may_be_direct_ = false, direct_ = false;
    std::uint64_t size_ = 0, pending_ = 0;
    std::vector<iovec> pieces_;
    std::vector<std::byte> staging_;
};

}  // namespace millrace::app
