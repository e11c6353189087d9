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

unsigned ring_size(unsigned asked, Direction direction, const DeviceInfo& info, const std::string& port) {
    const char* const kind = word_for(direction);
    const unsigned least = info.min_descriptors;
    const unsigned most = direction == Direction::rx ? info.max_rx_descriptors : info.max_tx_descriptors;
    if (asked == 0 || asked > most) {
        throw Error{EINVAL, format("{} cannot have {} {} descriptors", port, asked, kind),
                    format("ask for {} to {}", least, most)};
    }
    const unsigned size = std::bit_ceil(std::max(asked, least));
    if (size != asked) ethdev_log.notice("{}: {} {} descriptors are rounded up to {}", port, asked, kind, size);
    return size;
}

void resolve_each(PortConfig& config, Direction direction, unsigned queues, const DeviceInfo& info,
                  const std::string& port) {
    std::vector<QueueConfig>& each = direction == Direction::rx ? config.each_rx_queue : config.each_tx_queue;
    const auto is_plain = [](const QueueConfig& queue) {
        return !queue.descriptors && !queue.pool.is_given() && !queue.deferred &&
               queue.rx_offloads == RxOffload::none && queue.tx_offloads == TxOffload::none && queue.split.empty() &&
               !queue.shared && queue.rate == 0;
    };
    while (!each.empty() && is_plain(each.back())) each.pop_back();
    if (each.size() > queues) {
        throw Error{EINVAL,
                    format("{} has {} {} queues and settings for {}", port, queues, word_for(direction), each.size()),
                    "ask for more queues, or shorten the list"};
    }
    for (QueueConfig& queue : each) queue = resolve(queue, direction, config, info, port);
    each.resize(queues);
}

template <typename Set>
void check_supported(Set asked, Set supported, const char* kind, const std::string& port) {
    const Set missing = without(asked, supported);
    if (missing == Set::none) return;
    throw Error{ENOTSUP, format("{} lacks the {} {}", port, kind, to_string(missing)),
                format("it has: {}", to_string(supported))};
}

[[noreturn]] void refuse_feature(const std::string& port, const char* feature, const char* cards) {
    throw Error{ENOTSUP, format("{} cannot {}", port, feature), format("leave that out, or use {}", cards)};
}

void check_metadata(const MetadataField& field, const DeviceInfo& info, const std::string& port) {
    if (!info.has_metadata) refuse_feature(port, "carry metadata", "DevX on a ConnectX-5 or later");
    if (!std::has_single_bit(field.flag) || (field.flag & dynamic_flags) == 0 || field.offset % 4 != 0 ||
        field.offset + 4 > 128) {
        throw Error{EINVAL, format("{} cannot keep metadata there", port),
                    "give a word within the packet header, and one of the flags 23 to 40"};
    }
}

void check_split(std::span<const SplitPart> split, const DeviceInfo& info, const std::string& port) {
    if (split.size() <= info.max_split_parts) return;
    if (info.max_split_parts == 0) refuse_feature(port, "split frames over pools", "a ConnectX");
    throw Error{EINVAL, format("{} cannot split a frame into {} parts", port, split.size()),
                format("give {} at most", info.max_split_parts)};
}

void check_lro_size(unsigned bytes, const DeviceInfo& info, const std::string& port) {
    if (info.max_lro_bytes == 0 || (bytes >= 64 && bytes <= info.max_lro_bytes)) return;
    throw Error{EINVAL, format("{} cannot merge packets of up to {} bytes", port, bytes),
                format("give 64 to {}", info.max_lro_bytes)};
}

void check_pool(const PoolRef& pool, unsigned queue, const DeviceInfo& info, const std::string& port) {
    if (pool != nullptr) {
        if (pool->in_device_memory() && info.max_split_parts == 0)
            refuse_feature(port, "receive into device memory", "a ConnectX");
        return;
    }
    if (pool.is_given()) {
        throw Error{EINVAL, format("the pool of receive queue {} of {} has been destroyed", queue, port),
                    "configure the port, or set the queue up, with another"};
    }
    throw Error{EINVAL, format("receive queue {} of {} has no pool", queue, port),
                "give the port one, or set each queue up with one; a port that only sends has 0 receive queues"};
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
    if (asked.types == HashType::all) rss.types = without(info.hash_types, HashType::one_sided);
    check_supported(rss.types, info.hash_types, "hash type", port);
    using enum HashType;
    const auto one_of = [&](HashType source, HashType destination) {
        return has(rss.types, source) != has(rss.types, destination);
    };
    if (asked.symmetric && (one_of(source_only, destination_only) || one_of(source_port_only, destination_port_only))) {
        throw Error{EINVAL, format("{} cannot hash both directions alike by one side alone", port),
                    "ask for one or the other"};
    }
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
    const bool only_sends = !asked.pool.is_given() && asked.split.empty() && asked.each_rx_queue.empty() &&
                            !asked.rx_queues.is_given() && asked.tx_queues.is_given();
    const unsigned rx = queue_count(only_sends ? 0 : count(asked.rx_queues), info.max_rx_queues, "receive", port);
    const unsigned tx = queue_count(count(asked.tx_queues), info.max_tx_queues, "send", port);
    if (rx == 0 && tx == 0) throw Error{EINVAL, format("{} would have no queues", port), "ask for one at least"};
    if (rx == tx) config.queues = rx;
    if (rx == tx || !asked.rx_queues.is_given()) config.rx_queues.fill_in(rx);
    if (rx == tx || !asked.tx_queues.is_given()) config.tx_queues.fill_in(tx);
    config.rx_descriptors = ring_size(asked.rx_descriptors, Direction::rx, info, port);
    config.tx_descriptors = ring_size(asked.tx_descriptors, Direction::tx, info, port);
    check_supported(asked.rx_offloads, info.rx_offloads, "receive offload", port);
    check_supported(asked.tx_offloads, info.tx_offloads, "send offload", port);
    resolve_each(config, Direction::rx, rx, info, port);
    resolve_each(config, Direction::tx, tx, info, port);
    if (asked.metadata) check_metadata(*asked.metadata, info, port);
    check_split(asked.split, info, port);
    check_lro_size(asked.max_lro_bytes, info, port);
    if (asked.send_timestamps && !info.has_send_timestamps)
        refuse_feature(port, "report send times", "DevX on a ConnectX");
    if (asked.mtu) check_mtu(*asked.mtu, info, port);
    config.rss = resolve(asked.rss, rx, device, port);
    return config;
}

QueueConfig resolve(QueueConfig asked, Direction direction, const PortConfig& whole, const DeviceInfo& info,
                    const std::string& port) {
    if (asked.descriptors) asked.descriptors = ring_size(*asked.descriptors, direction, info, port);
    const bool rx = direction == Direction::rx;
    if (rx ? asked.tx_offloads != TxOffload::none : asked.rx_offloads != RxOffload::none) {
        throw Error{EINVAL,
                    format("a {} queue of {} cannot have the other direction's offloads", word_for(direction), port),
                    rx ? "give it rx_offloads" : "give it tx_offloads"};
    }
    check_supported(without(asked.rx_offloads, whole.rx_offloads), info.rx_queue_offloads, "per-queue receive offload",
                    port);
    check_supported(without(asked.tx_offloads, whole.tx_offloads), info.tx_queue_offloads, "per-queue send offload",
                    port);
    if (rx ? asked.rate != 0 : !asked.split.empty() || asked.shared) {
        throw Error{
            EINVAL,
            format("a {} queue of {} cannot {}", word_for(direction), port, rx ? "have a rate" : "be split or shared"),
            "that is for the other direction"};
    }
    check_split(asked.split, info, port);
    if (asked.shared && !info.shares_queues) refuse_feature(port, "share receive queues", "DevX on a ConnectX");
    check_rate(asked.rate, info, port);
    return asked;
}

QueueConfig PortConfig::of_queue(Direction direction, unsigned queue) const {
    const bool rx = direction == Direction::rx;
    const std::vector<QueueConfig>& each = rx ? each_rx_queue : each_tx_queue;
    QueueConfig own = queue < each.size() ? each[queue] : QueueConfig{};
    if (!own.descriptors) own.descriptors = rx ? rx_descriptors : tx_descriptors;
    if (rx && !own.pool.is_given() && own.split.empty()) {
        own.pool = pool;
        own.split = split;
    }
    if (!own.split.empty()) own.pool = own.split.front().pool;
    if (rx) own.rx_offloads = own.rx_offloads | rx_offloads;
    if (!rx) own.tx_offloads = own.tx_offloads | tx_offloads;
    return own;
}

void check_pools(const PortConfig& config, const DeviceInfo& info, const std::string& port) {
    for (unsigned queue = 0; queue < *config.rx_queues; ++queue) {
        const QueueConfig own = config.of_queue(Direction::rx, queue);
        check_pool(own.pool, queue, info, port);
        for (const SplitPart& part : own.split) check_pool(part.pool, queue, info, port);
    }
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

void check_rate(std::uint64_t bits_per_second, const DeviceInfo& info, const std::string& port) {
    if (bits_per_second == 0 || (bits_per_second >= info.min_send_rate && bits_per_second <= info.max_send_rate))
        return;
    if (info.max_send_rate == 0) refuse_feature(port, "limit the rate of a queue", "DevX on a ConnectX-5 or later");
    throw Error{EINVAL, format("{} cannot send at {} bit/s", port, bits_per_second),
                format("give {} to {}, or 0 for no limit", info.min_send_rate, info.max_send_rate)};
}

void check_mtu(unsigned mtu, const DeviceInfo& info, const std::string& port) {
    if (mtu >= info.min_mtu && mtu <= info.max_mtu) return;
    throw Error{EINVAL, format("{} cannot have an MTU of {}", port, mtu),
                format("give {} to {}", info.min_mtu, info.max_mtu)};
}

}  // namespace millrace
