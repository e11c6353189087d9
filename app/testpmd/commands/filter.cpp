// Which frames a port takes, and how it spreads them over its queues.
#include <millrace/detail/text.hpp>

#include "commands/commands.hpp"
#include "values.hpp"

namespace millrace::testpmd {

namespace {

constexpr std::pair<std::string_view, HashType> hash_names[] = {
    {"all", HashType::all},           {"default", HashType::ip},        {"ip", HashType::ip},
    {"tcp", HashType::tcp},           {"udp", HashType::udp},           {"ipv4", HashType::ipv4},
    {"ipv4-tcp", HashType::ipv4_tcp}, {"ipv4-udp", HashType::ipv4_udp}, {"ipv6", HashType::ipv6},
    {"ipv6-tcp", HashType::ipv6_tcp}, {"ipv6-udp", HashType::ipv6_udp}, {"none", HashType::none},
};

auto change_filter(std::size_t port_index, std::function<void(ReceiveFilter&, Args)> change) {
    return on_ports(port_index, [change = std::move(change)](TestPort& port, Args args) {
        ReceiveFilter filter = port.filter();
        change(filter, args);
        port.set_filter(filter);
    });
}

template <typename T>
void add_or_remove(std::vector<T>& list, const T& item, std::string_view verb) {
    std::erase(list, item);
    if (verb == "add") list.push_back(item);
}

void change_address(ReceiveFilter& filter, Args args) {
    add_or_remove(filter.addresses, MacAddress::parse(args[3]), args[1]);
}

void change_vlan(TestPort& port, Args args) {
    if (!has(port.config().rx_offloads, RxOffload::vlan_filter)) {
        throw Error{EINVAL, format("port {} does not filter VLANs", port.id()),
                    format("first type: vlan set filter on {}", port.id())};
    }
    ReceiveFilter filter = port.filter();
    add_or_remove<std::uint16_t>(filter.vlans, args.number(1), args[0]);
    port.set_filter(filter);
}

void show_addresses(TestPort& port, Args args) {
    const bool multicast = args[1] == "mcast_macs";
    std::vector<MacAddress> addresses = port.filter().addresses;
    addresses.insert(addresses.begin(), port.mac_address());
    std::erase_if(addresses, [&](const MacAddress& address) { return address.is_multicast() != multicast; });
    print("Number of {}MAC address added: {}", multicast ? "Multicast " : "", addresses.size());
    for (const MacAddress& address : addresses) print("  {}", address.to_string());
}

void change_rss(TestPort& port, const std::function<void(RssConfig&)>& change) {
    RssConfig rss = port.config().rss;
    change(rss);
    port.set_rss(rss);
}

HashType hash_type(std::string_view name) {
    return std::ranges::find(hash_names, name, [](const auto& each) { return each.first; })->second;
}

void set_hash_types(Testpmd& testpmd, Args args) {
    for (TestPort* port : testpmd.ports.all())
        change_rss(*port, [&](RssConfig& rss) { rss.types = hash_type(args[0]); });
}

void set_key(TestPort& port, Args args) {
    const std::string_view digits = args[2];
    if (digits.size() % 2 != 0 || digits.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos) {
        throw Error{EINVAL, "that is no RSS key", format("give {} hexadecimal digits", 2 * port.info().rss_key_bytes)};
    }
    change_rss(port, [&](RssConfig& rss) {
        rss.types = hash_type(args[1]);
        rss.symmetric = false;
        rss.key.clear();
        for (std::size_t i = 0; i < digits.size(); i += 2) rss.key.push_back(parse_mask("a key", digits.substr(i, 2)));
    });
}

void set_symmetric(TestPort& port, Args args) {
    change_rss(port, [&](RssConfig& rss) {
        rss.key.clear();
        rss.symmetric = args.on(1);
    });
}

// The card repeats a short table, so scripts may take it to have any size up to the largest.
void set_table(TestPort& port, Args args) {
    change_rss(port, [&](RssConfig& rss) {
        const std::size_t size = rss.table.size(), largest = size == 0 ? 0 : port.info().max_rss_table;
        for (std::size_t i = size; i < largest; ++i) rss.table.push_back(rss.table[i % size]);
        for (const auto& entry : parse_tuples("the table", args[1], 2)) {
            if (entry[0] >= largest) {
                throw Error{EINVAL, format("the table has no entry {}", entry[0]), format("it has {}", largest)};
            }
            rss.table[entry[0]] = entry[1];
        }
    });
}

void show_table(TestPort& port, Args args) {
    const std::vector<std::uint16_t> table = port.config().rss.table;
    const std::size_t largest = table.empty() ? 0 : port.info().max_rss_table;
    const std::size_t size = args[1].empty() ? table.size() : detail::parse_number("the size", args[1], 0, largest);
    std::vector<std::uint64_t> masks;
    if (std::string_view list = args[2]; !list.empty()) {
        if (list.starts_with('(') && list.ends_with(')')) list = list.substr(1, list.size() - 2);
        for (const auto mask : detail::split(list, ','))
            masks.push_back(detail::parse_number("a mask", mask, 0, UINT64_MAX));
    }
    for (std::size_t i = 0; i < size; ++i) {
        if (!masks.empty() && (i / 64 >= masks.size() || (masks[i / 64] >> i % 64 & 1) == 0)) continue;
        print("RSS RETA configuration: hash index={}, queue={}", i, table[i % table.size()]);
    }
}

void show_hash(TestPort& port, Args args) {
    const RssConfig rss = port.config().rss;
    if (rss.types == HashType::none) return print("RSS disabled");
    const std::string names = to_string(rss.types);
    print("RSS functions:\n  {}", detail::join(detail::split(names, ' '), "  "));
    std::string key;
    for (const unsigned byte : rss.key) key += format("{:02X}", byte);
    if (!args[1].empty()) print("RSS key:\n{}", key);
}

}  // namespace

Commands filter_commands() {
    std::string types;
    for (const auto& [name, type] : hash_names) types += format("{}{}", types.empty() ? "" : "|", name);
    return {
        {"set promisc <ports> on|off", "take every frame",
         on_ports(0, [](TestPort& port, Args args) { port.set_promiscuous(args.on(1)); })},
        {"set allmulti <ports> on|off", "take every multicast frame",
         change_filter(0, [](ReceiveFilter& filter, Args args) { filter.all_multicast = args.on(1); })},
        {"mac_addr|mcast_addr add|remove <port> <mac>", "a further address to listen to",
         change_filter(2, change_address)},
        {"mac_addr set <port> <mac>", "the port's own address",
         live(on_ports(0, [](TestPort& port, Args args) { port.set_mac_address(MacAddress::parse(args[1])); }))},
        {"show port <port> macs|mcast_macs", "the addresses that it listens to", on_ports(0, show_addresses)},
        {"rx_vlan add|rm <vlan:0-4095> <port>", "a VLAN for the filter to let in", on_ports(2, change_vlan)},
        {"port config all rss " + types, "what to hash", set_hash_types},
        {format("port config <port> rss-hash-key {} <key>", types), "what to hash, and the key in hexadecimal",
         on_ports(0, set_key)},
        {"port config <ports> rss symmetric on|off", "put both directions of a connection on one queue",
         on_ports(0, set_symmetric)},
        {"port config <port> rss reta <entries>", "entries of the table, as (index,queue),...", on_ports(0, set_table)},
        {"show port <port> rss reta [<size>] [<masks>]", "the table; each of (mask,...) picks among 64 entries",
         on_ports(0, show_table)},
        {"show port <port> rss-hash [key]", "what is hashed, and with which key", on_ports(0, show_hash)},
    };
}

}  // namespace millrace::testpmd
