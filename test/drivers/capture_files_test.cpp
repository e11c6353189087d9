// pcapng's finer points, and what a net_pcap port tells a program about its files.
#include <sys/mman.h>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/millrace.hpp>

#include "file/reader.hpp"
#include "support/unit.hpp"

using namespace millrace;
using Words = std::vector<std::uint32_t>;

namespace {

Words operator+(Words first, const Words& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Words block(std::uint32_t type, const Words& body) {
    const std::uint32_t length = 4 * body.size() + 12;
    return Words{type, length} + body + Words{length};
}

Words section() { return block(0x0a0d0d0a, {0x1a2b3c4d, 1, ~0U, ~0U}); }
Words interface(const Words& options = {}) { return block(1, Words{1, 0} + options); }
Words resolution(std::uint32_t code) { return {9 | 1 << 16, code}; }
Words packet(std::uint32_t interface, std::uint64_t ticks) {
    return block(6,
                 Words{interface, static_cast<std::uint32_t>(ticks >> 32), static_cast<std::uint32_t>(ticks), 60, 60} +
                     Words(15));
}

struct MemoryFile {
    explicit MemoryFile(const Words& words, std::size_t cut = 0) {
        const auto size = static_cast<ssize_t>(4 * words.size() - cut);
        CHECK_EQ(write(file.get(), words.data(), size), size);
    }

    detail::FileDescriptor file{memfd_create("capture", 0)};
    std::string path = format("/proc/self/fd/{}", file.get());
};

/// The frames' times, and then any problem.
std::string read_all(const MemoryFile& file) {
    const auto reader = capture_file::Reader::open(file.path);
    std::string text;
    while (const auto frame = reader->next()) text += format("{} ", frame->nanoseconds);
    return text + (reader->problem() != nullptr ? reader->problem() : "");
}

}  // namespace

TEST(each_interface_has_its_own_clock) {
    const Words file = section() + interface() + interface(resolution(9)) + interface(resolution(0x80 | 10)) +
                       interface(resolution(12) + Words{14 | 8 << 16, 100, 0}) + packet(0, 5) +
                       packet(1, 1'700'000'000'123'456'789) + packet(2, 1536) + packet(3, 7000) + section() +
                       interface(resolution(3)) + packet(0, 5);
    CHECK_EQ(read_all(MemoryFile{file}), "5000 1700000000123456789 1500000000 100000000007 5000000 ");
}

TEST(damage_is_named_after_the_frames_before_it) {
    const Words good = section() + interface() + packet(0, 1);
    for (std::size_t cut = 1; cut < 4 * packet(0, 2).size(); ++cut)
        CHECK_EQ(read_all(MemoryFile{good + packet(0, 2), cut}), "1000 it is truncated within a block");
    const std::pair<Words, const char*> cases[] = {
        {packet(1, 2), "a frame is of interface 1, which is not described"},
        {section() + packet(0, 2), "a frame is of interface 0, which is not described"},
        {block(6, {0, 0, 0, 60, 60}), "a frame of 60 bytes runs past its block"},
        {block(6, {0, 0, 0, 262145, 262145}), "a frame has 262145 bytes, more than 262144"},
        {block(6, {0}), "a frame's block is too short"},
        {{6, 8, 8}, "a block has the length 8"},
        {{7, 12, 16}, "a block of 12 bytes ends with another length"},
        {interface({9 | 5 << 16, 0}), "an interface's option runs past its block"},
        {interface(resolution(20)), "an interface's time resolution is too fine"},
        {block(0x0a0d0d0a, {0x1a2b3c4d, 2, 0, 0}), "a section is of pcapng version 2"},
    };
    for (const auto& [damage, words] : cases) CHECK_EQ(read_all(MemoryFile{good + damage}), format("1000 {}", words));
}

TEST(a_section_has_up_to_65536_interfaces) {
    Words file = section();
    for (unsigned i = 0; i < 65536; ++i) file = std::move(file) + interface();
    CHECK_EQ(read_all(MemoryFile{file + packet(65535, 1) + interface()}), "1000 a section has over 65536 interfaces");
}

TEST(input_remains_until_the_last_file_ends_and_check_says_how_it_did) {
    const Words frames = section() + interface() + packet(0, 1) + packet(0, 2);
    const MemoryFile whole{frames}, cut{frames, 9}, repeated{frames};
    Eal eal{{.no_huge = true,
             .no_pci = true,
             .virtual_devices = {DeviceRequest::parse(format("net_pcap0,rx_pcap={},rx_pcap={}", whole.path, cut.path)),
                                 DeviceRequest::parse(format("net_pcap1,infinite_rx=1,rx_pcap={}", repeated.path))},
             .no_telemetry = true}};
    PacketPool pool{eal, {.packets = 1024}};
    Devices devices{eal, builtin_drivers()};
    CHECK(!devices.open(1).input_remains());
    Port port = devices.open(0);
    port.configure({.pool = pool, .queues = 2, .rx_descriptors = 64, .tx_descriptors = 64});
    port.start();
    const auto drain = [&](unsigned queue) {
        std::array<Mbuf*, 8> packets{};
        const unsigned count = port.rx(queue).receive(packets);
        free_packets(std::span{packets}.first(count));
        return count;
    };
    CHECK_EQ(drain(0), 2U);
    CHECK(port.input_remains());
    port.check();
    CHECK_EQ(drain(1), 1U);
    CHECK(!port.input_remains());
    CHECK_ERROR(port.check(), "net_pcap0", "cut off", "give a whole copy");
}
