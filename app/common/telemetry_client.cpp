#include "telemetry_client.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <filesystem>

#include <millrace/detail/dump.hpp>
#include <millrace/error.hpp>

namespace millrace::app {

namespace {

constexpr timeval patience{10, 0};
constexpr std::size_t longest_reply = 65536;

std::string cure_for_absent(const std::filesystem::path& socket) {
    std::string others;
    std::error_code absent;
    for (const auto& folder : std::filesystem::directory_iterator{socket.parent_path().parent_path(), absent}) {
        if (folder.path() != socket.parent_path() && is_socket(folder.path() / socket.filename(), absent))
            others += format("{} --file-prefix {}", others.empty() ? "try" : " or", folder.path().filename().string());
    }
    return others.empty() ? "start one without --no-telemetry, or give its --socket" : others;
}

}  // namespace

std::vector<detail::Option> Target::options() {
    using Value = const detail::OptionValue&;
    return {{"--file-prefix", "P", "the application's, if it was given one (rte)",
             [this](Value value) { file_prefix = value.text; }},
            {"--instance", "N", "which of those that share the prefix (0)",
             [this](Value value) { instance = value.number(0, 1023); }},
            {"--socket", "PATH", "its telemetry socket, as of another user or in a container",
             [this](Value value) { socket = value.text; }}};
}

TelemetryClient::TelemetryClient(const Target& target)
    : path_{target.socket.empty() ? telemetry::socket_path(target.file_prefix, target.instance) : target.socket},
      socket_{::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)} {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path_.copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path)
        throw Error{ENAMETOOLONG, format("{} is too long for a socket", path_), "go to its folder, and give --socket"};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
        setsockopt(socket(), SOL_SOCKET, option, &patience, sizeof patience);
    if (connect(socket(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        const int error = errno;
        throw Error::from_errno(error, format("reaching an application at {}", path_),
                                error == EACCES ? "run this as its user, or as root" : cure_for_absent(path_));
    }
    ucred peer{};
    socklen_t size = sizeof peer;
    getsockopt(socket(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    process_ = peer.pid;
    if (geteuid() != 0 && geteuid() != peer.uid)
        throw Error{EPERM, format("the application at {} is another user's", path_),
                    "run this as its user, or as root"};
    if (receive().text.find("\"Millrace ") != std::string::npos) return;
    throw Error{EPROTO, format("the application at {} runs on DPDK's own libraries", path_),
                "use dpdk-dumpcap and dpdk-telemetry.py for it, or rebuild it with millrace-dpdk"};
}

TelemetryClient::Reply TelemetryClient::receive() {
    Reply reply{std::string(longest_reply, '\0')};
    iovec text{reply.text.data(), reply.text.size()};
    alignas(cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
    msghdr message{.msg_iov = &text, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = sizeof rights};
    const ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket(), &message, MSG_CMSG_CLOEXEC));
    if (length < 0 && errno == EAGAIN) {
        throw Error{ETIMEDOUT, format("process {} has not answered for {} s", process_, patience.tv_sec),
                    "see whether it is stopped, as by a debugger"};
    }
    if (length <= 0) throw Error{ECONNRESET, "the application has ended, or has turned this connection away"};
    reply.text.resize(length);
    if (const cmsghdr* const header = CMSG_FIRSTHDR(&message)) {
        int descriptor = -1;
        std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
        reply.descriptor = detail::FileDescriptor{descriptor};
    }
    return reply;
}

// If the sending fails, the receiving says why.
TelemetryClient::Reply TelemetryClient::ask(std::string_view request) {
    send(socket(), request.data(), request.size(), MSG_NOSIGNAL);
    return receive();
}

}  // namespace millrace::app
