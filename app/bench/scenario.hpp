// What one run of a race does. millrace-bench passes it as KEY=NUMBER words after "--".
#pragma once

#include <map>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace millrace::bench {

struct Scenario {
    unsigned samples = 100;
    unsigned burst = 32;  ///< frames that arrive in a round; 0 measures a poll that finds none
    unsigned frame_bytes = 64;
    unsigned mixed_sizes = 0;
    unsigned queues = 1;  ///< each round uses the next
    unsigned descriptors = 1024;
    unsigned buffers = 8191;
    unsigned cache = 256;
    unsigned fast_free = 1;
    unsigned offloads = 0;       ///< RSS and checksums, both ways
    unsigned segment_bytes = 0;  ///< for TSO
    unsigned timestamps = 0;
    unsigned rewrite = 0;       ///< each frame's headers, within the timed region
    unsigned receive_only = 0;  ///< packets are freed outside the timed region
    unsigned send_only = 0;     ///< and they are received outside it
    unsigned generate = 0;      ///< as txonly does, in place of receiving
    unsigned flows = 0;         ///< and then with so many source addresses
    unsigned merged = 0;        ///< TCP segments in each packet, by LRO
    unsigned split_at = 0;      ///< the bytes behind go to a second pool
    unsigned on_time = 0;       ///< each packet has a time to leave
    unsigned small_pages = 0;   ///< not even transparent huge ones, which DPDK cannot have

    // Of a hundred frames that arrive. A tag is stripped, and inserted again.
    unsigned tcp = 0, ipv6 = 0, tagged = 0, marked = 0;
    // Of a hundred packets that are sent.
    unsigned second_pool = 0, cloned = 0, chained = 0;

    bool is_mixture() const { return mixed_sizes + tcp + ipv6 + tagged + marked + second_pool + cloned + chained != 0; }
    /// An application asks for a whole burst, however few frames there are.
    unsigned poll_size() const { return std::max(burst, 32U); }
    bool jumbo() const { return frame_bytes > 1514; }
    unsigned longest_merged() const { return merged * frame_bytes + 256; }
    bool has_second_pool() const { return second_pool + cloned + split_at != 0; }
    unsigned mtu() const { return jumbo() ? frame_bytes - 14 : 1500; }

    Scenario(int argc, char** argv) {
        const std::map<std::string_view, unsigned*> keys{{"samples", &samples},
                                                         {"burst", &burst},
                                                         {"frame_bytes", &frame_bytes},
                                                         {"mixed_sizes", &mixed_sizes},
                                                         {"queues", &queues},
                                                         {"descriptors", &descriptors},
                                                         {"buffers", &buffers},
                                                         {"cache", &cache},
                                                         {"fast_free", &fast_free},
                                                         {"offloads", &offloads},
                                                         {"segment_bytes", &segment_bytes},
                                                         {"timestamps", &timestamps},
                                                         {"rewrite", &rewrite},
                                                         {"tcp", &tcp},
                                                         {"ipv6", &ipv6},
                                                         {"tagged", &tagged},
                                                         {"marked", &marked},
                                                         {"second_pool", &second_pool},
                                                         {"cloned", &cloned},
                                                         {"chained", &chained},
                                                         {"receive_only", &receive_only},
                                                         {"send_only", &send_only},
                                                         {"generate", &generate},
                                                         {"flows", &flows},
                                                         {"merged", &merged},
                                                         {"split_at", &split_at},
                                                         {"on_time", &on_time},
                                                         {"small_pages", &small_pages}};
        bool ours = false;
        for (const std::string_view word : std::span{argv, static_cast<std::size_t>(argc)}) {
            if (!ours) {
                ours = word == "--";
                continue;
            }
            const auto parts = detail::split(word, '=');
            if (parts.size() != 2 || !keys.contains(parts[0])) {
                throw Error{EINVAL, format("unknown setting '{}'", word), "run this through millrace-bench"};
            }
            *keys.at(parts[0]) = detail::parse_number(parts[0], parts[1], 0, UINT32_MAX);
        }
    }
};

}  // namespace millrace::bench
