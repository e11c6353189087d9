#include "pcapng.hpp"

#include <cstring>

#include <millrace/detail/cpu.hpp>

namespace millrace::dump {

namespace {

constexpr std::uint32_t section_block = 0x0a0d0d0a, interface_block = 1, packet_block = 6;
constexpr std::uint16_t end_of_options = 0, shb_userappl = 4, if_name = 2, if_description = 3, if_tsresol = 9,
                        epb_flags = 2, epb_dropcount = 4, epb_queue = 6;
constexpr std::uint32_t inbound = 1, outbound = 2;
constexpr std::size_t most_bytes_around_a_frame = 72;

/// Appends one block, in this machine's byte order.
class Block {
public:
    Block(std::vector<std::byte>& to, std::uint32_t type) : to_{to}, start_{to.size()} { add(std::array{type, 0U}); }

    template <typename T>
    Block& add(const T& value) {
        return add_bytes(std::as_bytes(std::span{&value, 1}));
    }
    Block& add_bytes(std::span<const std::byte> bytes) {
        to_.insert(to_.end(), bytes.begin(), bytes.end());
        to_.resize(detail::align_up(to_.size(), 4));
        return *this;
    }
    template <typename T>
    Block& option(std::uint16_t code, std::span<const T> value) {
        return add(std::array{code, static_cast<std::uint16_t>(value.size_bytes())}).add_bytes(std::as_bytes(value));
    }
    Block& option(std::uint16_t code, std::string_view text) {
        return option(code, std::span{text.data(), text.size()});
    }
    Block& option(std::uint16_t code, const std::integral auto& number) { return option(code, std::span{&number, 1}); }

    void end() {
        option(end_of_options, "");
        const std::uint32_t length = to_.size() - start_ + sizeof length;
        add(length);
        std::memcpy(&to_[start_ + sizeof length], &length, sizeof length);
    }

private:
    std::vector<std::byte>& to_;
    const std::size_t start_;
};

}  // namespace

PcapngWriter::PcapngWriter(const Options& options, const std::map<unsigned, std::string>& ports)
    : files_{options.file, true, options.rotation}, snap_length_{std::min(options.request.snap_length, 262144U)} {
    constexpr std::uint32_t byte_order = 0x1a2b3c4d;
    constexpr std::array<std::uint16_t, 2> version{1, 0};
    constexpr std::int64_t unknown_length = -1;
    Block{files_.preamble, section_block}
        .add(byte_order)
        .add(version)
        .add(unknown_length)
        .option(shb_userappl, "millrace-dump")
        .end();
    for (const auto& [port, device] : ports) interface_of(port, device);
    blocks_.clear();
    files_.begin();
}

// A port that the application opens later is described in the present file, and at the start of all further ones.
std::uint32_t PcapngWriter::interface_of(unsigned port, const std::string& device) {
    const auto [known, is_new] = interfaces_.try_emplace(port, interfaces_.size());
    if (!is_new) return known->second;
    constexpr std::array<std::uint16_t, 2> ethernet{1, 0};
    constexpr std::uint8_t nanoseconds = 9;
    for (std::vector<std::byte>* to : {&files_.preamble, &blocks_}) {
        Block block{*to, interface_block};
        block.add(ethernet).add(snap_length_).option(if_name, format("port {}", port)).option(if_tsresol, nanoseconds);
        if (!device.empty()) block.option(if_description, device.substr(0, UINT8_MAX));
        block.end();
    }
    return known->second;
}

void PcapngWriter::flush() {
    app::Output& file = files_.file();
    const std::uint64_t before = file.size();
    file.add(blocks_);
    try {
        file.write();
    } catch (const Error&) {
        file.cut_to(before);
        throw;
    }
    blocks_.clear();
}

void PcapngWriter::write(std::span<const Captured> packets, std::int64_t epoch) {
    for (const auto& [record, whole, missed_before] : packets) {
        const auto frame = whole.first(std::min<std::size_t>(whole.size(), snap_length_));
        while (files_.room_for(1, blocks_.size() + frame.size() + most_bytes_around_a_frame) == 0) {
            flush();
            files_.next();
        }
        const std::uint32_t interface = interface_of(record.port);
        const std::uint64_t time = record.nanoseconds + epoch;
        Block block{blocks_, packet_block};
        block.add(std::array<std::uint32_t, 5>{interface, static_cast<std::uint32_t>(time >> 32),
                                               static_cast<std::uint32_t>(time),
                                               static_cast<std::uint32_t>(frame.size()), record.length});
        block.add_bytes(std::as_bytes(frame)).option(epb_flags, record.sent != 0 ? outbound : inbound);
        if (missed_before != 0) block.option(epb_dropcount, missed_before);
        block.option(epb_queue, std::uint32_t{record.queue}).end();
    }
    flush();
}

}  // namespace millrace::dump
