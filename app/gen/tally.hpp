// Signs one lane's frames, and judges them as they come back. A device may change their headers, and add or take a tag.
#pragma once

#include "sender.hpp"

namespace millrace::gen {

class Tally {
public:
    /// Fills the payloads of a pool whose packets are all free. Frames::prepare() comes after it.
    static void prepare(PacketPool& pool) noexcept;

    Tally(const Addresses& addresses, unsigned size, std::uint16_t trial, const Sender::Plan& plan);

    void sign(std::span<Mbuf* const> packets, std::uint64_t first) const noexcept;
    void note_departure(std::uint64_t number, std::uint64_t ticks) noexcept;
    /// `sent` frames have gone so far.
    void judge(const Mbuf& packet, std::uint64_t sent) noexcept;

    std::uint64_t arrived() const noexcept { return good + corrupt; }
    /// In seconds.
    void add_latencies(std::vector<double>& samples, double ticks_per_second) const;

    /// A frame is reordered if it comes after a later one of its flow. It is good too.
    std::uint64_t good = 0, corrupt = 0, reordered = 0, repeated = 0;

private:
    struct Times {
        std::uint64_t left = 0, arrived = 0;
    };

    /// False if it has come before.
    bool note_arrival(std::uint64_t number) noexcept;

    const unsigned header_bytes_, ip_and_udp_bytes_, payload_bytes_;
    const std::uint64_t trial_, marks_apart_;
    std::vector<std::uint64_t> after_newest_of_flow_;
    std::uint64_t newest_word_ = 0;
    std::vector<std::uint64_t> seen_;  // a ring of bits, by number
    std::vector<Times> times_;
};

}  // namespace millrace::gen
