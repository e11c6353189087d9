#include "frames.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <millrace/error.hpp>

namespace millrace::capture_file {

bool is_regular(FILE* file) noexcept {
    struct stat status {};
    return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
}

File open_locked(const std::string& path, bool writes) {
    File file{std::fopen(path.c_str(), writes ? "abe" : "rbe"), std::fclose};
    if (!file) throw Error::from_errno(errno, format("opening {}", path), "check the path");
    if (is_regular(file.get()) && flock(fileno(file.get()), (writes ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0 &&
        errno == EWOULDBLOCK) {
        throw Error{EBUSY, format("{} would be written while another queue or wire uses it", path),
                    "give each output a file of its own"};
    }
    return file;
}

}  // namespace millrace::capture_file
