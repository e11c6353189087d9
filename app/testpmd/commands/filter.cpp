// Which frames a port takes, and how it spreads them over its queues.
#include "commands/commands.hpp"
#include "hash_names.hpp"
#include "values.hpp"

namespace millrace::testpmd {

namespace {

constexpr unsigned last_vlan = 4095;

auto change_filter(std::size_t port_index, std::function<void(ReceiveFilter&, Args)> change) {
    return on_ports(port_index, [change = std::move(change)](TestPort& port, Args args) {
        ReceiveFilter filter = port.filter();
        change(filter, args);
        port.set_filter(filter);
    });
}

void change_address(TestPort& port, Args args) {
    const MacAddress address = MacAddress::parse(args[3]);
    const bool multicast = args[0] == "mcast_addr", adds = args[1] == "add";
    const auto refuse = [&](int code, const std::string& problem, const std::string& remedy) {
        throw Error{code, format("{} {}", address.to_string(), problem), remedy};
    };
    ReceiveFilter filter = port.filter();
    const bool listed = std::erase(filter.addresses, address) != 0, own = address == port.mac_address();
    if (multicast && !address.is_multicast())
        refuse(EINVAL, "is no multicast address", format("use: mac_addr {}", args[1]));
    if (multicast && listed == adds) {
        refuse(adds ? EEXIST : ENOENT, format("is {} filtered by port {}", adds ? "already" : "not", port.id()),
               format("see: show port {} mcast_macs", port.id()));
    }
    if (adds && address == MacAddress{}) refuse(EINVAL, "is no address to listen to", "give one that is not all zeros");
    if (!adds && own)
        refuse(EADDRINUSE, format("is port {}'s own address, and cannot be removed", port.id()),
               "change it with: mac_addr set");
    if (!adds && !listed) no_effect(args, "the port does not listen to that address");
    if (adds && !own) filter.addresses.push_back(address);
    port.set_filter(filter);
}

void change_vlans(TestPort& port, std::string_view verb, unsigned first, unsigned last) {
    if (!has(port.config().rx_offloads, RxOffload::vlan_filter)) {
        throw Error{EINVAL, format("port {} does not filter VLANs", port.id()),
                    format("first type: vlan set filter on {}", port.id())};
    }
    ReceiveFilter filter = port.filter();
    std::erase_if(filter.vlans, [&](unsigned vlan) { return vlan >= first && vlan <= last; });
    for (unsigned vlan = first; verb == "add" && vlan <= last; ++vlan) filter.vlans.push_back(vlan);
    port.set_filter(filter);
}

void show_addresses(TestPort& port, Args args) {
    const bool multicast = args[1] == "mcast_macs";
    std::vector<MacAddress> addresses = port.filter().addresses;
    std::erase(addresses, port.mac_address());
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
    if (const auto bit = detail::to_number(name)) return HashType{1ULL << *bit};
    if (name.ends_with("-only")) return HashType::all | std::ranges::find(hash_names, name, &HashName::name)->types;
    return name == "default" ? HashType::all : std::ranges::find(hash_names, name, &HashName::name)->types;
}

void set_hash_types(Testpmd& testpmd, Args args) {
    const HashType types = hash_type(args[0]);
    for (TestPort* port : testpmd.ports.all()) change_rss(*port, [&](RssConfig& rss) { rss.types = types; });
    testpmd.options.port.hash_types = types;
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

// The card has only Toeplitz, so symmetry lies in the key.
void set_symmetric(TestPort& port, bool on) {
    change_rss(port, [&](RssConfig& rss) {
        rss.key.clear();
        rss.symmetric = on;
    });
}

void set_algorithm(TestPort& port, Args args) {
    const bool symmetric = args[1] == "symmetric_toeplitz";
    if (symmetric != port.config().rss.symmetric) set_symmetric(port, symmetric);
}

void set_table(TestPort& port, Args args) {
    change_rss(port, [&](RssConfig& rss) {
        std::vector<std::uint16_t> table = rss.table;
        print("The reta size of port {} is {}", port.id(), table.size());
        for (const auto& entry : parse_tuples("the table", args[1], 2)) {
            if (entry[0] >= table.size()) {
                throw Error{EINVAL, format("the table has no entry {}", entry[0]),
                            format("it has {}, numbered from 0", table.size())};
            }
            table[entry[0]] = entry[1];
        }
        rss.table = table;
    });
}

void show_table(TestPort& port, Args args) {
    const std::vector<std::uint16_t> table = port.config().rss.table;
    if (table.empty())
        throw Error{ENOTSUP, format("port {} has no RSS table", port.id()), "use an mlx5 port with receive queues"};
    const std::size_t size =
        args[1].empty() ? table.size() : detail::parse_number("the size", args[1], 1, table.size());
    std::vector<std::uint64_t> masks;
    if (std::string_view list = args[2]; !list.empty()) {
        if (list.starts_with('(') && list.ends_with(')')) list = list.substr(1, list.size() - 2);
        for (const auto mask : detail::split(list, ','))
            masks.push_back(detail::parse_number("a mask", mask, 0, UINT64_MAX));
    }
    for (std::size_t i = 0; i < size; ++i) {
        if (!masks.empty() && (i / 64 >= masks.size() || (masks[i / 64] >> i % 64 & 1) == 0)) continue;
        print("RSS RETA configuration: hash index={}, queue={}", i, table[i]);
    }
}

void show_hash(TestPort& port, Args args) {
    const RssConfig rss = port.config().rss;
    if (rss.types == HashType::none) return print("RSS disabled");
    if (args[1] == "algorithm") return print("RSS algorithm:\n  {}toeplitz", rss.symmetric ? "symmetric_" : "");
    const std::string names = to_string(rss.types);
    print("RSS functions:\n  {}", detail::join(detail::split(names, ' '), "  "));
    std::string key;
    for (const unsigned byte : rss.key) key += format("{:02X}", byte);
    if (!args[1].empty()) print("RSS key:\n{}", key);
}

}  // namespace

Commands filter_commands() {
    std::string types = "default";
    for (const HashName& each : hash_names) types += format("|{}", each.name);
    return {
        {"set promisc <ports> on|off", "take every frame",
         on_ports(0, [](TestPort& port, Args args) { port.set_promiscuous(args.on(1)); })},
        {"set allmulti <ports> on|off", "take every multicast frame",
         change_filter(0, [](ReceiveFilter& filter, Args args) { filter.all_multicast = args.on(1); })},
        {"mac_addr|mcast_addr add|remove <port> <mac>", "a further address to listen to", on_ports(2, change_address)},
        {"mcast_addr flush <port>", "listen to no further multicast address",
         change_filter(0, [](ReceiveFilter& filter,
                             Args) { std::erase_if(filter.addresses, std::mem_fn(&MacAddress::is_multicast)); })},
        {"mac_addr set <port> <mac>", "the port's own address",
         live(on_ports(0, [](TestPort& port, Args args) { port.set_mac_address(MacAddress::parse(args[1])); }))},
        {"show port <port> macs|mcast_macs", "the addresses that it listens to", on_ports(0, show_addresses)},
        {"rx_vlan add|rm <vlan:0-4095> <port>", "a VLAN for the filter to let in",
         on_ports(2, [](TestPort& port, Args args) { change_vlans(port, args[0], args.number(1), args.number(1)); })},
        {"rx_vlan add|rm all <port>", "the same for every VLAN",
         on_ports(1, [](TestPort& port, Args args) { change_vlans(port, args[0], 0, last_vlan); })},
        {"port config all rss " + types, "what to hash; default is all", set_hash_types},
        {"port config all rss <flow_type:1-63>", "the same, by the number of DPDK's flow type", set_hash_types},
        {"port config all rss level-default|level-outer", "hash the outer headers, as is always done",
         [](Testpmd&, Args) {}},
        {"port config <port> rss-hash-algo default|toeplitz|symmetric_toeplitz", "the last is rss symmetric on",
         on_ports(0, set_algorithm)},
        {format("port config <port> rss-hash-key {} <key>", types), "what to hash, and the key in hexadecimal",
         on_ports(0, set_key)},
        {"port config <ports> rss symmetric on|off", "put both directions of a connection on one queue",
         on_ports(0, [](TestPort& port, Args args) { set_symmetric(port, args.on(1)); })},
        {"port config <port> rss reta <entries>", "entries of the table, as (index,queue),...", on_ports(0, set_table)},
        {"show port <port> rss reta [<size>] [<masks>]", "the table; each of (mask,...) picks among 64 entries",
         on_ports(0, show_table)},
        {"show port <port> rss-hash [key|algorithm]", "what is hashed, and with which key", on_ports(0, show_hash)},
    };
}

}  // namespace millrace::testpmd
