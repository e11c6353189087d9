// The command parser and the frame handling, with no port.
#include <random>

#include <millrace/checksum.hpp>
#include <millrace/detail/text.hpp>

#include "commands/commands.hpp"
#include "console/script.hpp"
#include "support/unit.hpp"

using namespace millrace;
using namespace millrace::testpmd;

namespace {

std::string complaint(const Commands& commands, std::string_view line) {
    const auto words = split_words(line);
    try {
        parse_command(commands, words);
    } catch (const SyntaxError& error) {
        return format("{}: {}", error.position, explain(error, words));
    }
    return "";
}

std::string completions(const Commands& commands, std::string_view line) {
    const auto words = next_words(commands, split_words(line));
    return detail::join(std::vector<std::string_view>{words.begin(), words.end()}, " ");
}

std::string script_as_text(std::string_view bytes) {
    std::string text;
    for (const ScriptLine& line : split_script(bytes)) {
        text += format("{}:{};", line.number, detail::join(split_words(line.text), "+"));
    }
    return text;
}

/// A packet over the test's own bytes, split in two at `first` if it is longer.
struct Frame {
    explicit Frame(std::vector<std::uint8_t> content, std::size_t first = 9999) : bytes{std::move(content)} {
        head.buf_addr = bytes.data();
        head.pkt_len = bytes.size();
        head.data_len = head.buf_len = std::min(first, bytes.size());
        tail.buf_addr = bytes.data() + head.data_len;
        tail.data_len = tail.buf_len = bytes.size() - head.data_len;
        if (tail.data_len != 0) head.next = &tail;
    }

    std::vector<std::uint8_t> bytes;
    Mbuf head{}, tail{};
};

/// Mostly well-formed IP packets, some in a tunnel, with random content and a few bytes damaged.
std::vector<std::uint8_t> random_frame(std::mt19937& random) {
    std::vector<std::uint8_t> bytes(160 + random() % 100);
    for (std::uint8_t& byte : bytes) byte = random();
    std::size_t offset = 0;
    for (int tunnels = random() % 2; tunnels >= 0; --tunnels) {
        const bool v4 = random() % 2 == 0;
        const std::uint8_t protocols[] = {ip_protocol::udp, ip_protocol::tcp,
                                          v4 ? ip_protocol::icmp : ip_protocol::icmpv6};
        const std::uint8_t protocol = protocols[tunnels != 0 ? 0 : random() % 3];
        const auto left = [&](std::size_t less) { return static_cast<std::uint16_t>(bytes.size() - offset - less); };
        *writable_header_at<wire16>(bytes, offset + 12) = v4 ? ether_type::ipv4 : ether_type::ipv6;
        offset += sizeof(EthernetHeader);
        if (v4)
            *writable_header_at<Ipv4Header>(bytes, offset) = {0x45, 0, left(0), 0, 0, 64, protocol, 1, {{10}}, {{11}}};
        if (!v4) *writable_header_at<Ipv6Header>(bytes, offset) = {6U << 28, left(40), protocol, 64, {{32}}, {{33}}};
        offset += v4 ? sizeof(Ipv4Header) : sizeof(Ipv6Header);
        const std::uint16_t type = v4 ? 8 : random() % 2 == 0 ? 128 : 135;  // of ICMP, where UDP has its source port
        const std::uint16_t port = tunnels != 0 ? VxlanHeader::udp_port : 7;
        *writable_header_at<UdpHeader>(bytes, offset) = {static_cast<std::uint16_t>(type << 8), port, left(0), 1};
        bytes[offset + 8] = 8;      // VXLAN's flags
        bytes[offset + 12] = 0x50;  // TCP's length
        offset += sizeof(UdpHeader) + sizeof(VxlanHeader);
    }
    while (random() % 3 == 0) bytes[random() % 120] = random();
    if (random() % 8 == 0) bytes.resize(random() % bytes.size());
    return {bytes.begin(), bytes.end()};
}

bool has_bad_checksum(std::span<const std::uint8_t> frame, const Layers& layers) {
    return check_ip_checksum(frame, layers) == ChecksumStatus::bad ||
           check_l4_checksum(frame, layers) == ChecksumStatus::bad;
}

}  // namespace

TEST(every_command_can_be_reached_by_its_own_syntax) {
    for (const Command& command : all_commands()) {
        if (command.check_rest) continue;
        std::vector<std::string_view> words;
        for (std::string_view word : detail::split(command.syntax, ' ')) {
            if (word.starts_with('[')) word = word.substr(1, word.size() - 2);
            const std::string_view value = word == "<mac>"              ? "02:00:00:00:00:01"
                                           : word.starts_with("<bytes") ? "64"
                                                                        : "8";
            words.push_back(word.starts_with('<') ? value : detail::split(word, '|').back());
        }
        CHECK_EQ(parse_command(all_commands(), words).command->syntax, command.syntax);
        CHECK(!command.help.empty());
    }
}

TEST(an_open_ended_family_places_its_errors_and_completes) {
    const auto check = [](Words rest) {
        for (std::size_t i = 0; i == rest.size() || rest[i] != "end"; ++i) {
            if (i == rest.size() || rest[i] != "item") throw SyntaxError{i, {"item", "end"}};
        }
    };
    const Commands commands{{"rule <port> ...", "", {}, check}, {"rule list [<n:1-9>]", "", {}}};
    CHECK_EQ(parse_command(commands, split_words("rule 3 item end")).arguments.rest.size(), 2);
    CHECK_EQ(complaint(commands, "rule 3 item itme end"), "3: Bad arguments: unexpected 'itme'; did you mean item?");
    CHECK_EQ(complaint(commands, "rule 3 item"), "3: Bad arguments: the line ends too soon; expected one of item, end");
    CHECK_EQ(complaint(commands, "rule list 3 4"), "3: Bad arguments: unexpected '4'; the command ends before it");
    CHECK_EQ(completions(commands, "rule"), "<port> list");
    CHECK_EQ(completions(commands, "rule list"), "<n>");
    CHECK_EQ(completions(commands, "rule 3 item item"), "item end");
    CHECK_EQ(completions(commands, "rule 3 wrong"), "");
}

TEST(scripts_read_the_same_however_they_were_saved) {
    using namespace std::string_view_literals;
    for (const std::string_view bytes :
         {"a b\n\nc\n"sv, "\ufeffa\tb \r\n# note\r\nc"sv, "a\u00a0b\r\rc\r\x1a"sv, "a b\r\r\n\r\r\nc"sv,
          "a \\ \n b\nc #"sv, "\xff\xfe\x61\0 \0b\0\r\0\n\0\n\0c\0"sv, "\0a\0 \0b\0\n\0\n\0c"sv}) {
        CHECK_EQ(script_as_text(bytes), "1:a+b;3:c;");
    }
    CHECK_EQ(script_as_text("load \"my file\" x#y"), "1:load+my file+x#y;");
}

TEST(csum_leaves_no_bad_checksum_in_any_frame_however_it_is_chained) {
    std::mt19937 random{1};
    unsigned mended = 0;
    for (int i = 0; i < 20000; ++i) {
        const auto bytes = random_frame(random);
        Frame whole{bytes}, chained{bytes, 201};
        mended += redo_checksums(whole.head, {.parse_tunnel = true}).l4 ? 1 : 0;
        redo_checksums(chained.head, {.parse_tunnel = true});
        const ParsedFrame parsed = parse_frame(whole.bytes);
        CHECK(!has_bad_checksum(whole.bytes, parsed.outer) && !has_bad_checksum(whole.bytes, parsed.inner));
        if (parsed.packet_type == parse_frame(chained.head.bytes()).packet_type) CHECK(chained.bytes == whole.bytes);
    }
    CHECK(mended > 10000);
}

TEST(an_answer_has_good_checksums_and_other_frames_are_left_alone) {
    std::mt19937 random{2};
    unsigned answered = 0;
    for (int i = 0; i < 20000; ++i) {
        auto bytes = random_frame(random);
        fill_checksums(bytes, parse_frame(bytes));
        Frame frame{bytes};
        if (answer(frame.head, {{2}})) {
            ++answered;
            CHECK(!has_bad_checksum(frame.head.bytes(), parse_frame(frame.head.bytes()).outer));
            CHECK(!answer(frame.head, {{2}}));
        } else {
            swap_five_tuple(frame.bytes);
            swap_five_tuple(frame.bytes);
            CHECK(frame.bytes == bytes);
        }
    }
    CHECK(answered > 1000);
}
