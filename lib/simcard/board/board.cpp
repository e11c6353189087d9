#include "board/board.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <new>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/error.hpp>

namespace simcard {
namespace {

using millrace::Error;
using millrace::format;

void* map_board(const std::string& path, bool fresh) {
    const millrace::detail::FileDescriptor file{
        ::open(path.c_str(), O_RDWR | O_CLOEXEC | (fresh ? O_CREAT | O_EXCL : 0), 0600)};
    if (!file || (fresh && ftruncate(file.get(), sizeof(Board)) != 0)) {
        throw Error::from_errno(errno, format("opening {}", path));
    }
    if (lseek(file.get(), 0, SEEK_END) != sizeof(Board)) {
        throw Error{EINVAL, format("{} was made by another version of millrace-sim", path),
                    "use the launcher and the library of one installation"};
    }
    void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    if (memory == MAP_FAILED) throw Error::from_errno(errno, format("mapping {}", path));
    return memory;
}

}  // namespace

bool Journal::add(std::string_view text) {
    const std::uint64_t index = count_++;
    if (index >= capacity) return false;
    text.copy(entries_[index].data(), entries_[index].size() - 1);
    return true;
}

void Board::create(const std::string& path) { instance = new (map_board(path, true)) Board; }

void Board::attach(const std::string& path) { instance = static_cast<Board*>(map_board(path, false)); }

std::string pci_address(unsigned port) { return format("c0de:00:00.{}", port); }

std::string interface_name(unsigned port) { return format("sim{}", port); }

std::string firmware_version() {
    const auto& [major, minor, patch] = model().firmware;
    return format("{}.{}.{:04}", major, minor, patch);
}

std::uint16_t pci_device_id() { return settings().role == Role::physical ? model().pci_id : model().vf_pci_id; }

}  // namespace simcard
