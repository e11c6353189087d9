#include "pci/proxy.hpp"

#include <poll.h>
#include <sys/socket.h>

namespace simcard {
namespace {

enum Request : int { memory_map, answer, config_write, config_read, bar_write, bar_read, irqfds, reset };

struct Header {
    Request request;
    std::uint64_t size;
};

union Body {
    struct {
        std::uint32_t offset, value, length;
    } config;
    struct {
        std::uint64_t address, value;
        std::uint32_t length;
    } bar;
    std::array<std::uint8_t, 256> any;
};

// File descriptors that ride on a message are dropped by this. We map the guest's memory by ourselves.
bool receive_all(int socket, void* into, std::size_t size) {
    return size == 0 || recv(socket, into, size, MSG_WAITALL) == static_cast<ssize_t>(size);
}

std::uint64_t carry_out(Bridge& bridge, Request request, Body& body) {
    const std::lock_guard lock{bridge.card};
    const std::span value{reinterpret_cast<std::uint8_t*>(&body.bar.value), std::min(body.bar.length, 8U)};
    if (request == config_write) bridge.config.write(body.config.offset, body.config.length, body.config.value);
    if (request == config_read) return bridge.config.read(body.config.offset, body.config.length);
    if (request == bar_write) bridge.write(body.bar.address, value);
    if (request != bar_read) return 0;
    body.bar.value = 0;
    bridge.read(body.bar.address, value);
    return body.bar.value;
}

}  // namespace

void serve_proxy(Bridge& bridge, int proxy, int qtest) {
    while (true) {
        pollfd sources[]{{proxy, POLLIN}, {qtest, POLLIN}};
        poll(sources, std::size(sources), -1);
        std::array<char, 4096> acknowledgements;
        if (sources[1].revents != 0 && recv(qtest, &acknowledgements, sizeof acknowledgements, 0) <= 0) return;
        if (sources[0].revents == 0) continue;
        Header header{};
        Body body{};
        if (!receive_all(proxy, &header, sizeof header) || header.size > sizeof body ||
            !receive_all(proxy, &body, header.size)) {
            return;
        }
        if (header.request == memory_map || header.request == irqfds) continue;
        const struct {
            Header header;
            std::uint64_t value;
        } reply{{answer, sizeof reply.value}, carry_out(bridge, header.request, body)};
        send(proxy, &reply, sizeof reply, MSG_NOSIGNAL);
        if (header.request == bar_write) board().card_bell.ring();
    }
}

void send_interrupt(int qtest, std::uint64_t address, std::uint32_t data) {
    const std::string line = format("writel {:#x} {:#x}\n", address, data);
    send(qtest, line.data(), line.size(), MSG_NOSIGNAL);
}

}  // namespace simcard
