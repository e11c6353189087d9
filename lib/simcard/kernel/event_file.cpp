#include "kernel/event_file.hpp"

#include <infiniband/verbs.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <vector>

#include "kernel/refusal.hpp"

namespace simcard {

ino_t file_identity(int fd) {
    struct stat status {};
    return fstat(fd, &status) == 0 && (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)) ? status.st_ino : 0;
}

EventFile::EventFile(Type file_type) : type{file_type} {
    int ends[2];
    const int result = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
    kernel_requires(result == 0, errno, "no file descriptor is left for an event channel");
    program_end = ends[0];
    card_end_ = millrace::detail::FileDescriptor{ends[1]};
    identity = file_identity(program_end);
    const int room = 4 << 20;
    setsockopt(card_end_.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
}

void EventFile::post(Bytes event) const {
    send(card_end_.get(), event.data(), event.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

unsigned EventFile::withdraw(std::uint64_t cookie) const {
    if (file_identity(program_end) != identity) return 0;
    std::vector<std::vector<std::uint8_t>> others;
    unsigned withdrawn = 0;
    std::uint8_t event[128];
    for (ssize_t size; (size = recv(program_end, event, sizeof event, MSG_DONTWAIT)) > 0;) {
        if (std::memcmp(event, &cookie, sizeof cookie) == 0) {
            ++withdrawn;
        } else {
            others.emplace_back(event, event + size);
        }
    }
    for (const auto& other : others) post(other);
    return withdrawn;
}

void Subscriber::tell(const Event& event) const {
    if (counter) {
        eventfd_write(counter->get(), 1);
    } else if (file->type == EventFile::Type::async) {
        file->post(bytes_of(ib_uverbs_async_event_desc{.element = cookie, .event_type = IBV_EVENT_CQ_ERR}));
    } else if (file->type == EventFile::Type::devx) {
        file->post(bytes_of(std::pair{cookie, event}));
    } else {
        // Without data, the events of one subscription merge while they wait.
        if (file->type == EventFile::Type::devx_without_data) file->withdraw(cookie);
        file->post(bytes_of(cookie));
    }
}

bool has_hung_up(int fd) {
    pollfd state{.fd = fd};
    return poll(&state, 1, 0) == 1;
}

}  // namespace simcard
