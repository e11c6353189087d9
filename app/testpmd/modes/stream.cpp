#include "modes/stream.hpp"

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

#include "report/packets.hpp"

namespace millrace::testpmd {

namespace {
constexpr const Mode* modes[] = {&io_mode,     &mac_mode,     &macswap_mode, &five_tuple_swap_mode, &rxonly_mode,
                                 &txonly_mode, &flowgen_mode, &csum_mode,    &icmpecho_mode,        &shared_rxq_mode};
}

std::vector<std::string_view> mode_names() {
    std::vector<std::string_view> names;
    for (const Mode* mode : modes) names.push_back(mode->name);
    return names;
}

const Mode& find_mode(std::string_view name) {
    for (const Mode* mode : modes) {
        if (mode->name == name) return *mode;
    }
    if (std::ranges::count(detail::split(lacking_modes, '|'), name) != 0) {
        throw Error{ENOTSUP, format("{} is a forwarding mode of DPDK's, which Millrace lacks", name),
                    format("choose from {}", detail::join(mode_names()))};
    }
    throw Error{EINVAL, format("there is no forwarding mode '{}'", name), detail::suggest(name, mode_names())};
}

void Stream::watch_received(std::span<Mbuf*> packets) noexcept {
    if ((watch & count_bursts) != 0) rx_bursts[packets.size()].add(1);
    if ((watch & print_received) != 0) print_packets(Direction::rx, from.port, from.queue, packets);
}

void Stream::send_watched() noexcept {
    // Once sent, a packet is no longer ours to read, so it is printed when first offered.
    const auto fresh = pending.packets().subspan(std::min<std::size_t>(printed_, pending.size()));
    if ((watch & print_sent) != 0) print_packets(Direction::tx, to.port, to.queue, fresh);
    const unsigned count = tx.send(pending);
    printed_ = pending.size();
    counts[sent].add(count);
    if ((watch & count_bursts) != 0) tx_bursts[count].add(1);
}

}  // namespace millrace::testpmd
