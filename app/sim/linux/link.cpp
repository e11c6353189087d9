#include "linux/link.hpp"

#include <poll.h>

namespace simcard {
namespace {

struct Header {
    Topic topic;
    std::uint32_t length;
};

}  // namespace

bool write_all(int file, std::string_view text) {
    while (!text.empty()) {
        const ssize_t count = write(file, text.data(), text.size());
        if (count < 0 && errno != EAGAIN && errno != EINTR) return false;
        pollfd room{file, POLLOUT};
        count < 0 ? static_cast<void>(poll(&room, 1, -1)) : text.remove_prefix(count);
    }
    return true;
}

void Link::send(Topic topic, std::string_view text) {
    const Header header{topic, static_cast<std::uint32_t>(text.size())};
    const std::lock_guard lock{sending_};
    write_all(file_.get(), std::string{reinterpret_cast<const char*>(&header), sizeof header}.append(text));
}

bool Link::read_all(void* into, std::size_t size) {
    for (std::size_t done = 0; done < size;) {
        const ssize_t count = read(file_.get(), static_cast<char*>(into) + done, size - done);
        if (count <= 0) return false;
        done += count;
    }
    return true;
}

std::optional<Message> Link::receive() {
    Header header{};
    if (!read_all(&header, sizeof header)) return std::nullopt;
    Message message{header.topic, std::string(header.length, '\0')};
    return read_all(message.text.data(), header.length) ? std::optional{std::move(message)} : std::nullopt;
}

}  // namespace simcard
