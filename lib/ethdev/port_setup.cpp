#include "port_setup.hpp"

#include <bit>
#include <numeric>

#include "port_state.hpp"

namespace millrace {

namespace {

constexpr unsigned max_vlan_id = 4095;

unsigned queue_count(unsigned asked, unsigned most, const char* kind, const std::string& port) {
    if (asked <= most) return asked;
    throw Error{EINVAL, format("{} cannot have {} {} queues", port, asked, kind), format("ask for {} at most", most)};
}

unsigned ring_size(unsigned asked, unsigned least, unsigned most, const char* kind, const std::string& port) {
    if (asked == 0 || asked > most) {
        throw Error{EINVAL, format("{} cannot have {} {} descriptors", port, asked, kind),
                    format("ask for {} to {}", least, most)};
    }
    const unsigned size = std::bit_ceil(std::max(asked, least));
    if (size != asked) ethdev_log.notice("{}: {} {} descriptors are rounded up to {}", port, asked, kind, size);
    return size;
}

void resolve_each(std::vector<QueueConfig>& each, unsigned queues, unsigned least, unsigned most, const char* kind,
                  const std::string& port) {
    const auto is_plain = [](const QueueConfig& queue) { return !queue.descriptors && !queue.pool && !queue.deferred; };
    while (!each.empty() && is_plain(each.back())) each.pop_back();
    if (each.size() > queues) {
        throw Error{EINVAL, format("{} has {} {} queues and settings for {}", port, queues, kind, each.size()),
                    "ask for more queues, or shorten the list"};
    }
    for (QueueConfig& queue : each) {
        if (queue.descriptors) queue.descriptors = ring_size(*queue.descriptors, least, most, kind, port);
    }
    each.resize(queues);
}

template <typename Set>
void check_supported(Set asked, Set supported, const char* kind, const std::string& port) {
    const Set missing = without(asked, supported);
    if (missing == Set::none) return;
    throw Error{ENOTSUP, format("{} lacks the {} {}", port, kind, to_string(missing)),
                format("it has: {}", to_string(supported))};
}

// Swapping the addresses and the ports moves them by multiples of 16 bits, so a key of that period ignores the swap.
bool is_symmetric(std::span<const std::uint8_t> key) { return std::equal(key.begin() + 2, key.end(), key.begin()); }

std::vector<std::uint8_t> default_key(const detail::Device& device, bool symmetric) {
    std::vector<std::uint8_t> key = device.default_rss_key();
    for (std::size_t i = 0; symmetric && i < key.size(); ++i) key[i] = i % 2 == 0 ? 0x6d : 0x5a;
    return key;
}

void check_key(const RssConfig& asked, unsigned size, const std::string& port) {
    if (asked.key.size() != size) {
        throw Error{EINVAL, format("{} cannot use an RSS key of {} bytes", port, asked.key.size()),
                    format("give {} bytes", size)};
    }
    if (asked.symmetric && !is_symmetric(asked.key)) {
        throw Error{EINVAL, format("{}: this RSS key does not hash both directions alike", port),
                    "leave the key empty, or repeat one pair of bytes throughout"};
    }
}

std::vector<std::uint16_t> even_table(unsigned queues, unsigned most) {
    std::vector<std::uint16_t> all(queues);
    std::iota(all.begin(), all.end(), 0);
    return detail::rss_table_over(all, most);
}

void check_table(std::span<const std::uint16_t> table, unsigned queues, unsigned most, const std::string& port) {
    if (!std::has_single_bit(table.size()) || table.size() > most) {
        throw Error{EINVAL, format("{} cannot use an RSS table of {} entries", port, table.size()),
                    format("give a power of two, {} at most", most)};
    }
    for (const unsigned queue : table) {
        if (queue < queues) continue;
        throw Error{EINVAL, format("the RSS table names queue {}, but {} has {} receive queues", queue, port, queues),
                    "queues are numbered from 0; an empty table spreads over them all"};
    }
}

}  // namespace

// As long as DPDK's, so that each flow stays on its queue when an application moves over.
std::vector<std::uint16_t> detail::rss_table_over(std::span<const std::uint16_t> queues, std::size_t most) {
    constexpr std::size_t usual_size = 512;
    const std::size_t count = queues.size();
    const std::size_t wanted = count == 0 || std::has_single_bit(count) ? count
                               : count < usual_size                     ? usual_size
                                                                        : most;
    std::vector<std::uint16_t> table(std::min(wanted, most));
    for (std::size_t i = 0; i < table.size(); ++i) table[i] = queues[i % count];
    return table;
}

RssConfig resolve(const RssConfig& asked, unsigned queues, const detail::Device& device, const std::string& port) {
    const DeviceInfo& info = device.info();
    RssConfig rss = asked;
    if (asked.types == HashType::all) rss.types = info.hash_types;
    check_supported(rss.types, info.hash_types, "hash type", port);
    if (asked.key.is_given()) {
        check_key(asked, info.rss_key_bytes, port);
    } else {
        rss.key.fill_in(default_key(device, asked.symmetric));
    }
    if (asked.table.is_given()) {
        check_table(asked.table, queues, info.max_rss_table, port);
    } else {
        rss.table.fill_in(even_table(queues, info.max_rss_table));
    }
    return rss;
}

PortConfig resolve(const PortConfig& asked, const detail::Device& device, const std::string& port) {
    const DeviceInfo& info = device.info();
    PortConfig config = asked;
    const auto count = [&](const auto& own) { return own.is_given() ? *own : asked.queues; };
    const unsigned rx = queue_count(count(asked.rx_queues), info.max_rx_queues, "receive", port);
    const unsigned tx = queue_count(count(asked.tx_queues), info.max_tx_queues, "send", port);
    if (rx == 0 && tx == 0) throw Error{EINVAL, format("{} would have no queues", port), "ask for one at least"};
    if (rx == tx) config.queues = rx;
    if (rx == tx || !asked.rx_queues.is_given()) config.rx_queues.fill_in(rx);
    if (rx == tx || !asked.tx_queues.is_given()) config.tx_queues.fill_in(tx);
    config.rx_descriptors =
        ring_size(asked.rx_descriptors, info.min_descriptors, info.max_rx_descriptors, "receive", port);
    config.tx_descriptors =
        ring_size(asked.tx_descriptors, info.min_descriptors, info.max_tx_descriptors, "send", port);
    resolve_each(config.each_rx_queue, rx, info.min_descriptors, info.max_rx_descriptors, "receive", port);
    resolve_each(config.each_tx_queue, tx, info.min_descriptors, info.max_tx_descriptors, "send", port);
    check_supported(asked.rx_offloads, info.rx_offloads, "receive offload", port);
    check_supported(asked.tx_offloads, info.tx_offloads, "send offload", port);
    if (asked.mtu) check_mtu(*asked.mtu, info, port);
    config.rss = resolve(asked.rss, rx, device, port);
    return config;
}

PortConfig detail::config_of_queue(const PortConfig& config, Direction direction, unsigned queue) {
    const bool rx = direction == Direction::rx;
    const QueueConfig& own = (rx ? config.each_rx_queue : config.each_tx_queue)[queue];
    return {.pool = own.pool != nullptr ? *own.pool : config.pool,
            .queues = config.queues,
            .promiscuous = config.promiscuous,
            .rx_queues = config.rx_queues,
            .tx_queues = config.tx_queues,
            .rx_descriptors = rx ? own.descriptors.value_or(config.rx_descriptors) : config.rx_descriptors,
            .tx_descriptors = rx ? config.tx_descriptors : own.descriptors.value_or(config.tx_descriptors),
            .mtu = config.mtu,
            .rx_offloads = config.rx_offloads,
            .tx_offloads = config.tx_offloads,
            .rss = config.rss,
            .waitable = config.waitable,
            .isolated = config.isolated};
}

void check_filter(const ReceiveFilter& filter, const DeviceInfo& info, const std::string& port) {
    if (filter.addresses.size() > info.max_addresses) {
        throw Error{ENOSPC, format("{} cannot listen to {} more addresses", port, filter.addresses.size()),
                    format("give {} at most, or use all-multicast or promiscuous mode", info.max_addresses)};
    }
    if (filter.vlans.size() > info.max_vlans) {
        throw Error{ENOSPC, format("{} cannot filter {} VLANs", port, filter.vlans.size()),
                    format("give {} at most, or turn the filter off", info.max_vlans)};
    }
    if (std::ranges::find(filter.addresses, MacAddress{}) != filter.addresses.end()) {
        throw Error{EINVAL, format("{} cannot listen to {}", port, MacAddress{}.to_string()),
                    "give a non-zero address"};
    }
    for (const unsigned vlan : filter.vlans) {
        if (vlan > max_vlan_id) throw Error{EINVAL, format("{} is no VLAN id", vlan), "give 0 to 4095"};
    }
}

void check_mtu(unsigned mtu, const DeviceInfo& info, const std::string& port) {
    if (mtu >= info.min_mtu && mtu <= info.max_mtu) return;
    throw Error{EINVAL, format("{} cannot have an MTU of {}", port, mtu),
                format("give {} to {}", info.min_mtu, info.max_mtu)};
}

}  // namespace millrace
