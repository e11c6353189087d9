// Reads the number in each datagram, and follows each sender's apart.
#pragma once

#include <map>

#include <millrace/headers.hpp>

#include "options.hpp"
#include "sequence.hpp"

namespace millrace::capture {

/// The ends of a stream of datagrams. What does not tell senders apart is zero.
struct Sender {
    std::array<std::uint8_t, 16> source{}, destination{};
    std::uint16_t source_port = 0, destination_port = 0;
    std::uint8_t ip_version = 0;

    std::string to_string() const;
    auto operator<=>(const Sender&) const = default;  // NOLINT(modernize-use-nullptr): the 0 is the compiler's own
};

class Senders {
public:
    using Bytes = std::span<const std::byte>;
    /// Each takes some 8 KiB.
    static constexpr std::size_t most = 4096;

    Senders(const SequenceField& field, VerdictSink sink) : field_{field}, sink_{std::move(sink)} {}
    Senders(const Senders&) = delete;
    Senders& operator=(const Senders&) = delete;

    /// `network` starts with the Ethernet header. The number may lie in both parts of the datagram.
    void note(Bytes network, Bytes application_header, Bytes payload);
    void finish();

    const std::map<Sender, Sequence>& each() const noexcept { return sequences_; }
    SequenceCounts total() const noexcept;
    /// Datagrams that end before their number does.
    std::uint64_t unnumbered() const noexcept { return unnumbered_; }
    /// Datagrams of senders past the limit.
    std::uint64_t unfollowed() const noexcept { return unfollowed_; }

private:
    Sender sender_of(Bytes network) const noexcept;

    SequenceField field_;
    VerdictSink sink_;
    std::map<Sender, Sequence> sequences_;
    std::uint64_t unnumbered_ = 0, unfollowed_ = 0;
};

}  // namespace millrace::capture
