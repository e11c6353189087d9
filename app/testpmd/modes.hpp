// A forwarding mode is one function, which makes one turn for one stream.
#pragma once

#include <millrace/millrace.hpp>

namespace millrace::testpmd {

/// From a receive queue to a send queue. A mode that only receives, or only sends, has just that one.
struct alignas(128) Stream {
    static constexpr unsigned largest_burst = 512;

    struct End {
        unsigned port;
        unsigned queue;
    };

    /// Tops up `pending` to a burst, and returns the newcomers.
    std::span<Mbuf*> receive() noexcept {
        const auto space = pending.space().first(burst - pending.size());
        const unsigned count = rx->receive(space);
        pending.adopt(count);
        received += count;
        return space.first(count);
    }
    void send() noexcept { sent += tx->send(pending); }

    End from{};
    End to{};
    std::optional<RxQueue> rx;
    std::optional<TxQueue> tx;
    PacketPool* pool = nullptr;
    unsigned burst = 0;
    MacAddress source{};
    MacAddress destination{};

    std::uint64_t received = 0;
    std::uint64_t sent = 0;
    std::uint64_t dropped = 0;
    /// What a full send queue did not take waits here for the next turn.
    Burst<largest_burst> pending;
};

struct Mode {
    std::string_view name;
    bool receives;
    bool sends;
    void (*turn)(Stream& stream) noexcept;
};

/// The first is the default.
std::span<const Mode> all_modes() noexcept;

}  // namespace millrace::testpmd
