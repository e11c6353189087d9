// A port's RSS key, hash types and table.
#include <bit>
#include <numeric>

#include "eth_port.hpp"

namespace millrace::dpdk {

namespace {

constexpr std::pair<HashType, std::uint64_t> hash_names[] = {
    {HashType::ipv4, RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_FRAG_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_OTHER},
    {HashType::ipv4_tcp, RTE_ETH_RSS_NONFRAG_IPV4_TCP},
    {HashType::ipv4_udp, RTE_ETH_RSS_NONFRAG_IPV4_UDP},
    {HashType::ipv6, RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_FRAG_IPV6 | RTE_ETH_RSS_NONFRAG_IPV6_OTHER | RTE_ETH_RSS_IPV6_EX},
    {HashType::ipv6_tcp, RTE_ETH_RSS_NONFRAG_IPV6_TCP | RTE_ETH_RSS_IPV6_TCP_EX},
    {HashType::ipv6_udp, RTE_ETH_RSS_NONFRAG_IPV6_UDP | RTE_ETH_RSS_IPV6_UDP_EX},
    {HashType::source_only, RTE_ETH_RSS_L3_SRC_ONLY},
    {HashType::destination_only, RTE_ETH_RSS_L3_DST_ONLY},
    {HashType::source_port_only, RTE_ETH_RSS_L4_SRC_ONLY},
    {HashType::destination_port_only, RTE_ETH_RSS_L4_DST_ONLY},
};

const EthPort& with_rss(const EthPort& eth) {
    if (eth.port.info().hash_types == HashType::none) throw Error{ENOTSUP, format("{} has no RSS", eth.name())};
    return eth;
}

const EthPort& spreading(const EthPort& eth) {
    if ((with_rss(eth).conf.rxmode.mq_mode & RTE_ETH_MQ_RX_RSS_FLAG) != 0) return eth;
    throw Error{ENOTSUP, format("{} has RSS off", eth.name()), "configure it with RTE_ETH_MQ_RX_RSS"};
}

std::vector<std::uint16_t> repeated(const std::vector<std::uint16_t>& table, std::size_t size) {
    std::vector<std::uint16_t> longer(size);
    for (std::size_t i = 0; i < size; ++i) longer[i] = table[i % table.size()];
    return longer;
}

void check_reta_request(const EthPort& eth, const rte_eth_rss_reta_entry64* groups, unsigned size, unsigned most) {
    if (size == 0 || size > most || eth.port.queue_count(Direction::rx) == 0) {
        throw Error{EINVAL, format("{} has no RSS table of {} entries", eth.name(), size),
                    format("configure it, and give 1 to {}", most)};
    }
    const std::span all{&required(groups, "the table"), (size - 1) / RTE_ETH_RETA_GROUP_SIZE + 1};
    if (std::ranges::none_of(all, &rte_eth_rss_reta_entry64::mask))
        throw Error{EINVAL, "no entry of the RSS table is chosen", "set their bits in the masks"};
}

// The entry for place `index`, if its group's mask selects it.
std::uint16_t* selected(rte_eth_rss_reta_entry64* groups, unsigned index) {
    rte_eth_rss_reta_entry64& group = groups[index / RTE_ETH_RETA_GROUP_SIZE];
    const unsigned place = index % RTE_ETH_RETA_GROUP_SIZE;
    return (group.mask >> place & 1) != 0 ? &group.reta[place] : nullptr;
}

}  // namespace

HashType to_hash_types(std::uint64_t bits) noexcept {
    HashType types = HashType::none;
    for (const auto& [type, names] : hash_names) {
        if ((bits & names) != 0) types = types | type;
    }
    return types;
}

std::uint64_t to_rss_bits(HashType types) noexcept {
    std::uint64_t bits = 0;
    for (const auto& [type, names] : hash_names) {
        if (has(types, type)) bits |= names;
    }
    return bits;
}

// As in DPDK's mlx5, the even spread has the full size until the queues are made, and then the least that is even.
std::vector<std::uint16_t> EthPort::visible_reta() const {
    const std::size_t count = port.queue_count(Direction::rx);
    if (!reta.empty() || count == 0) return reta;
    std::vector<std::uint16_t> queues(count);
    std::iota(queues.begin(), queues.end(), 0);
    const std::size_t most = largest_reta();
    return repeated(queues, started_since_configure && std::has_single_bit(count) ? std::min(count, most) : most);
}

RssConfig EthPort::checked_rss(const rte_eth_rss_conf& asked) const {
    const DeviceInfo& info = port.info();
    if (const std::uint64_t missing = asked.rss_hf & ~to_rss_bits(info.hash_types); missing != 0) {
        throw Error{EINVAL, format("{} lacks the hash types {:#x}", name(), missing),
                    "mask rss_hf with flow_type_rss_offloads"};
    }
    RssConfig checked{.types = to_hash_types(asked.rss_hf)};
    if (asked.rss_key == nullptr || info.hash_types == HashType::none) return checked;
    // Drivers with one size of key have long let programs leave the length out.
    if (asked.rss_key_len != 0 && asked.rss_key_len != info.rss_key_bytes) {
        throw Error{EINVAL, format("{} cannot use an RSS key of {} bytes", name(), asked.rss_key_len),
                    format("give {} bytes", info.rss_key_bytes)};
    }
    checked.key.assign(asked.rss_key, asked.rss_key + info.rss_key_bytes);
    return checked;
}

void EthPort::set_hash(const rte_eth_rss_conf* settings) {
    RssConfig rss = spreading(*this).checked_rss(required(settings, "the settings"));
    const RssConfig earlier = config().rss;
    if (rss.key.empty()) rss.key = earlier.key;
    rss.table = earlier.table;
    port.set_rss(rss);
}

void EthPort::get_hash(rte_eth_rss_conf* settings) const {
    const RssConfig rss = with_rss(*this).config().rss;
    required(settings, "the settings").rss_hf = to_rss_bits(rss.types);
    if (settings->rss_key == nullptr) return;
    if (rss.key.empty() || settings->rss_key_len < rss.key.size()) {
        throw Error{EINVAL, format("the RSS key of {} cannot be read", name()),
                    "configure the port, and set rss_key_len to its hash_key_size"};
    }
    std::ranges::copy(rss.key, settings->rss_key);
    settings->rss_key_len = rss.key.size();
}

void EthPort::set_reta(rte_eth_rss_reta_entry64* entries, std::uint16_t size) {
    const unsigned most = spreading(*this).largest_reta();
    check_reta_request(*this, entries, size, most);
    std::vector<std::uint16_t> table = repeated(visible_reta(), size);
    for (unsigned i = 0; i < size; ++i) {
        if (const std::uint16_t* const entry = selected(entries, i)) table[i] = *entry;
    }
    RssConfig rss = config().rss;
    rss.table = repeated(table, std::has_single_bit(size) ? size : most);  // a card indexes it by whole bits
    port.set_rss(rss);
    reta = std::move(table);
}

void EthPort::get_reta(rte_eth_rss_reta_entry64* entries, std::uint16_t size) const {
    const std::vector<std::uint16_t> table = with_rss(*this).visible_reta();
    check_reta_request(*this, entries, size, table.size());
    for (unsigned i = 0; i < size; ++i) {
        if (std::uint16_t* const entry = selected(entries, i)) *entry = table[i];
    }
}

}  // namespace millrace::dpdk
