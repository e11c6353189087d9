#include "pcapng.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstring>
#include <ratio>
#include <utility>

namespace millrace::capture_file {

namespace {

enum Block : std::uint32_t {
    interface_description = 1,
    obsolete_packet = 2,
    simple_packet = 3,
    enhanced_packet = 6,
    section_header = 0x0a0d0d0a,
};
enum InterfaceOption : std::uint8_t { end_of_options = 0, time_resolution = 9, time_offset = 14 };

constexpr std::uint32_t byte_order_magic = 0x1a2b3c4d;
constexpr std::size_t packet_header_bytes = 20;

// The top bit chooses a power of two over one of ten. 0 if that is more than 64 bits hold.
std::uint64_t ticks_per_second(std::uint8_t resolution) noexcept {
    std::uint64_t ticks = 1;
    for (unsigned power = resolution & 0x7f; power != 0; --power) {
        if (__builtin_mul_overflow(ticks, (resolution & 0x80) != 0 ? 2U : 10U, &ticks)) return 0;
    }
    return ticks;
}

}  // namespace

PcapngReader::PcapngReader(File file) : file_{std::move(file)}, buffer_(packet_header_bytes + longest_frame) {
    interfaces_.reserve(most_interfaces);
}

std::optional<int> PcapngReader::find_link_type() noexcept {
    while (!frame_ && read_block()) {
        if (!interfaces_.empty() && interfaces_.back().link_type == ethernet) break;
    }
    return interfaces_.empty() ? std::nullopt : std::optional{interfaces_.back().link_type};
}

std::optional<Frame> PcapngReader::next() noexcept {
    while (!frame_ && problem() == nullptr && read_block()) continue;
    return std::exchange(frame_, std::nullopt);
}

bool PcapngReader::fail(const char* pattern, ...) noexcept {
    va_list arguments;
    va_start(arguments, pattern);
    std::vsnprintf(problem_, sizeof problem_, pattern, arguments);
    va_end(arguments);
    return false;
}

std::uint64_t PcapngReader::number(std::span<const std::uint8_t> bytes) const noexcept {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i) value = value << 8 | bytes[big_endian_ ? i : bytes.size() - 1 - i];
    return value;
}

bool PcapngReader::read_exactly(void* into, std::size_t count) noexcept {
    if (std::fread(into, 1, count, file_.get()) == count) return true;
    return fail("%s", std::ferror(file_.get()) != 0 ? std::strerror(errno) : "it is truncated within a block");
}

// A block is its type, its length, a body, and the length again.
bool PcapngReader::read_block() noexcept {
    std::array<std::uint8_t, 4> type_bytes{}, length_bytes{}, length_again{};
    if (std::ungetc(std::getc(file_.get()), file_.get()) == EOF && std::feof(file_.get()) != 0) return false;
    if (!read_exactly(type_bytes.data(), 4) || !read_exactly(length_bytes.data(), 4)) return false;
    const std::uint32_t type = number(type_bytes);
    // A section's length is in the byte order that its body begins by stating.
    const std::size_t early = type == section_header ? 4 : 0;
    if (!read_exactly(buffer_.data(), early)) return false;
    if (type == section_header) big_endian_ = buffer_[0] == byte_order_magic >> 24;
    const std::size_t length = number(length_bytes);
    if (length % 4 != 0 || length < 12 + early) return fail("a block has the length %zu", length);

    body_ = std::span{buffer_}.first(std::min(length - 12, buffer_.size()));
    if (!read_exactly(buffer_.data() + early, body_.size() - early)) return false;
    for (std::size_t rest = length - 12 - body_.size(); rest != 0;) {
        std::array<std::uint8_t, 4096> skipped;
        const std::size_t count = std::min(rest, skipped.size());
        if (!read_exactly(skipped.data(), count)) return false;
        rest -= count;
    }
    if (!read_exactly(length_again.data(), 4)) return false;
    if (length_again != length_bytes) return fail("a block of %zu bytes ends with another length", length);

    switch (type) {
        case section_header: return begin_section();
        case interface_description: return add_interface();
        case obsolete_packet:
        case simple_packet:
        case enhanced_packet: return take_frame(type);
        default: return true;
    }
}

bool PcapngReader::begin_section() noexcept {
    if (body_.size() < 16 || field(0, 4) != byte_order_magic) return fail("a section has no valid header");
    if (const unsigned major = field(4, 2); major != 1) return fail("a section is of pcapng version %u", major);
    interfaces_.clear();
    return true;
}

bool PcapngReader::add_interface() noexcept {
    if (body_.size() < 8) return fail("an interface's description is too short");
    if (interfaces_.size() == most_interfaces) return fail("a section has over %zu interfaces", most_interfaces);
    Interface interface { static_cast<int>(field(0, 2)), static_cast<std::uint32_t>(field(4, 4)) };
    for (std::size_t at = 8; at + 4 <= body_.size() && field(at, 2) != end_of_options;) {
        const std::size_t code = field(at, 2), length = field(at + 2, 2), value = at + 4;
        if (value + length > body_.size()) return fail("an interface's option runs past its block");
        if (code == time_resolution && length == 1) interface.ticks_per_second = ticks_per_second(body_[value]);
        if (code == time_offset && length == 8) interface.offset_seconds = field(value, 8);
        at = value + (length + 3) / 4 * 4;
    }
    if (interface.ticks_per_second == 0) return fail("an interface's time resolution is too fine");
    interfaces_.push_back(interface);
    return true;
}

bool PcapngReader::take_frame(std::uint32_t type) noexcept {
    const bool simple = type == simple_packet;
    const std::size_t start = simple ? 4 : packet_header_bytes;
    if (body_.size() < start) return fail("a frame's block is too short");
    const std::size_t index = simple ? 0 : field(0, type == obsolete_packet ? 2 : 4);
    if (index >= interfaces_.size()) return fail("a frame is of interface %zu, which is not described", index);
    const Interface& interface = interfaces_[index];

    const std::uint32_t length = field(start - 4, 4);
    std::size_t captured = simple ? length : field(12, 4);
    if (simple && interface.snap_length != 0) captured = std::min(length, interface.snap_length);
    if (captured > longest_frame) return fail("a frame has %zu bytes, more than %u", captured, longest_frame);
    if (start + captured > body_.size()) return fail("a frame of %zu bytes runs past its block", captured);

    const __uint128_t ticks = simple ? 0 : field(4, 4) << 32 | field(8, 4);
    const std::uint64_t time = ticks * std::nano::den / interface.ticks_per_second;
    frame_ = {body_.subspan(start, captured), length, time + interface.offset_seconds * std::nano::den,
              interface.link_type};
    return true;
}

}  // namespace millrace::capture_file
