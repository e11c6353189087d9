#include "listener.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <thread>

#include <millrace/detail/dump.hpp>
#include <millrace/error.hpp>

#include "endpoints.hpp"

namespace millrace::telemetry {

namespace {

using detail::FileDescriptor;

constexpr unsigned most_instances = 1024;
constexpr const char* move_it = "set RUNTIME_DIRECTORY to a folder of your own, or give --no-telemetry";

// Plain data, so that it is still there when the process exits without destroying its Eal.
sockaddr_un bound{};
pid_t owner = 0;

void remove_socket() noexcept {
    if (std::exchange(owner, 0) == getpid()) unlink(bound.sun_path);
}

std::string runtime_folder() {
    const auto variable = [](const char* name, const char* otherwise) {
        const char* const value = std::getenv(name);
        return value != nullptr && *value != 0 ? value : otherwise;
    };
    return format("{}/dpdk",
                  variable("RUNTIME_DIRECTORY", getuid() == 0 ? "/var/run" : variable("XDG_RUNTIME_DIR", "/tmp")));
}

/// Whoever owns a folder can swap what is in it, so another user's will not do.
FileDescriptor own_folder(const std::string& path) {
    if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw Error::from_errno(errno, "making " + path, move_it);
    FileDescriptor folder{open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status {};
    if (!folder || fstat(folder.get(), &status) != 0) throw Error::from_errno(errno, "opening " + path, move_it);
    if (status.st_uid == geteuid() || status.st_uid == 0) return folder;
    throw Error{EPERM, format("{} belongs to another user", path), move_it};
}

/// Keeps two processes from taking over the same abandoned name. A holder that is stuck is not waited for long.
void lock_briefly(const FileDescriptor& folder) {
    for (int i = 0; i < 200 && flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++i) {
        std::this_thread::sleep_for(std::chrono::milliseconds{5});
    }
}

sockaddr_un address_of(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.size() >= sizeof address.sun_path) {
        throw Error{ENAMETOOLONG, format("{} is too long for a socket", path), "give a shorter --file-prefix"};
    }
    path.copy(address.sun_path, path.size());
    return address;
}

/// A socket of the wrong type tells a living one from an abandoned one, and its process never notices.
bool is_abandoned(const sockaddr_un& address) {
    struct stat status {};
    if (lstat(address.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
    const FileDescriptor probe{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
           errno == ECONNREFUSED;
}

}  // namespace

std::string socket_path(const std::string& file_prefix, unsigned instance) {
    return format("{}/{}/dpdk_telemetry.v2{}", runtime_folder(), file_prefix,
                  instance == 0 ? "" : format(":{}", instance));
}

Listener::Listener(const std::string& file_prefix)
    : socket_{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)} {
    if (!socket_ || fchmod(fd(), 0600) != 0) throw Error::from_errno(errno, "making a socket");
    const std::string path = format("{}/{}", runtime_folder(), file_prefix);
    own_folder(runtime_folder());
    const FileDescriptor folder = own_folder(path);
    lock_briefly(folder);
    for (unsigned instance = 0; instance < most_instances; ++instance) {
        const sockaddr_un address = address_of(socket_path(file_prefix, instance));
        if (is_abandoned(address)) unlink(address.sun_path);
        if (bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
            if (errno == EADDRINUSE) continue;
            throw Error::from_errno(errno, format("making {}", address.sun_path), move_it);
        }
        listen(fd(), SOMAXCONN);
        bound = address;
        owner = getpid();
        [[maybe_unused]] static const int once = std::atexit(remove_socket);
        telemetry_log.write(instance == 0 ? log::Level::info : log::Level::notice,
                            format("reach this process with: dpdk-telemetry.py -f {} -i {}", file_prefix, instance));
        return;
    }
    throw Error{EADDRINUSE, format("{} processes share the prefix {}", most_instances, file_prefix),
                "give another --file-prefix"};
}

Listener::~Listener() { remove_socket(); }

FileDescriptor Listener::accept() const {
    FileDescriptor client{accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    ucred peer{};
    socklen_t size = sizeof peer;
    if (!client || getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return {};
    return peer.uid == geteuid() || peer.uid == 0 ? std::move(client) : FileDescriptor{};
}

}  // namespace millrace::telemetry
