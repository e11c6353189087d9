#include "tally.hpp"

#include "options.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

// A frame that comes more than 2^24 others late is not told from a repeat.
constexpr std::uint64_t most_seen_words = 1 << 18;
constexpr unsigned number_bits = 48;

struct [[gnu::packed]] Signature {
    explicit Signature(std::uint64_t value) noexcept
        : trial_and_number{value}, check((value + 1) * 0x9e3779b97f4a7c15 >> 32) {}

    std::uint64_t trial_and_number;
    std::uint32_t check;
};
static_assert(sizeof(Signature) == signature_bytes);

// What a frame holds at each offset, behind its signature.
constexpr auto pattern = [] {
    std::array<std::uint8_t, 16384> bytes{};
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = i % 251;
    return bytes;
}();

}  // namespace

void Tally::prepare(PacketPool& pool) noexcept {
    const std::size_t bytes = std::min<std::size_t>(pool.buffer_bytes() - pool.headroom(), pattern.size());
    for (std::size_t i = 0; i < pool.size(); ++i)
        std::copy_n(pattern.begin(), bytes,
                    static_cast<std::uint8_t*>(static_cast<Mbuf*>(pool.element(i))->buf_addr) + pool.headroom());
}

Tally::Tally(const Addresses& addresses, unsigned size, std::uint16_t trial, const Sender::Plan& plan)
    : header_bytes_{addresses.header_bytes()},
      ip_and_udp_bytes_(header_bytes_ - sizeof(EthernetHeader) - (addresses.vlan ? sizeof(VlanHeader) : 0)),
      payload_bytes_{size - fcs_bytes - header_bytes_},
      trial_{trial},
      marks_apart_{plan.marks_apart},
      after_newest_of_flow_(addresses.flows),
      seen_(std::min(std::bit_ceil(plan.count / 64 + 1), most_seen_words)),
      times_(plan.count / plan.marks_apart + 1) {}

void Tally::sign(std::span<Mbuf* const> packets, std::uint64_t first) const noexcept {
    for (Mbuf* packet : packets) new (packet->data(header_bytes_)) Signature{trial_ << number_bits | first++};
}

void Tally::note_departure(std::uint64_t number, std::uint64_t ticks) noexcept {
    if (number % marks_apart_ == 0) times_[number / marks_apart_].left = ticks;
}

bool Tally::note_arrival(std::uint64_t number) noexcept {
    const std::uint64_t word = number / 64, mask = seen_.size() - 1, bit = std::uint64_t{1} << number % 64;
    if (word + mask < newest_word_) return true;
    newest_word_ = std::max(newest_word_, word - std::min<std::uint64_t>(word, seen_.size()));
    while (newest_word_ < word) seen_[++newest_word_ & mask] = 0;
    return (std::exchange(seen_[word & mask], seen_[word & mask] | bit) & bit) == 0;
}

void Tally::judge(const Mbuf& packet, std::uint64_t sent) noexcept {
    const std::span frame = packet.bytes();
    std::size_t start = sizeof(EthernetHeader);
    for (const wire16* type = nullptr; (type = header_at<wire16>(frame, start - 2)) != nullptr &&
                                       (*type == ether_type::vlan || *type == ether_type::qinq);)
        start += sizeof(VlanHeader);
    start += ip_and_udp_bytes_;
    const auto* const signature = header_at<Signature>(frame, start);
    const bool is_signed = signature != nullptr && signature->check == Signature{signature->trial_and_number}.check;
    if (is_signed && signature->trial_and_number >> number_bits != trial_) return;
    const std::uint64_t number =
        is_signed ? signature->trial_and_number << (64 - number_bits) >> (64 - number_bits) : sent;
    if (number < sent && !note_arrival(number)) {
        ++repeated;
    } else if (number >= sent || frame.size() < start + payload_bytes_ ||
               (packet.ol_flags & (rx_flag::ip_checksum_bad | rx_flag::l4_checksum_bad)) != 0 ||
               std::memcmp(frame.data() + start + signature_bytes, pattern.data() + header_bytes_ + signature_bytes,
                           payload_bytes_ - signature_bytes) != 0) {
        ++corrupt;
    } else {
        ++good;
        std::uint64_t& after_newest = after_newest_of_flow_[number % after_newest_of_flow_.size()];
        reordered += number < after_newest ? 1 : 0;
        after_newest = std::max(after_newest, number + 1);
        if (number % marks_apart_ == 0) times_[number / marks_apart_].arrived = packet.timestamp;
    }
}

void Tally::add_latencies(std::vector<double>& samples, double ticks_per_second) const {
    for (const auto& [left, arrived] : times_) {
        if (left != 0 && arrived != 0) samples.push_back(static_cast<std::int64_t>(arrived - left) / ticks_per_second);
    }
}

}  // namespace millrace::gen
