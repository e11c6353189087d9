// DPDK's commands for features that Millrace lacks. Help and completion leave them out.
#include <millrace/detail/text.hpp>

#include "commands/commands.hpp"
#include "hash_names.hpp"

namespace millrace::testpmd {

namespace {

struct Feature {
    const char* name;
    /// How its commands start.
    std::vector<std::string> syntaxes;
    const char* remedy = "leave the command out";
};

std::vector<Feature> forwarding_features() {
    return {
        {"that forwarding mode", {format("set fwd {}", lacking_modes)}, "see: help set fwd"},
        {"splitting by protocol", {"set rxhdrs", "show config rxhdrs"}, "give lengths with: set rxpkts"},
        {"random segments", {"set txsplit on|rand"}, "give the segments with: set txpkts"},
        {"GRO and GSO", {"set gro|gso", "set port <port> gro|gso on", "show port <port> gro|gso"}},
        {"BPF filters", {"bpf-load|bpf-unload"}, "use: flow create"},
        {"setting the metadata of packets",
         {"port config <port> dynf|tx_metadata", "show port <port> tx_metadata"},
         "use a rule with set_meta, and --enable-metadata"},
        {"dumps of its internals",
         {"dump|dump_physmem|dump_memzone|dump_socket_mem|dump_struct_sizes|dump_ring|dump_mempool|dump_devargs|"
          "dump_log_types"},
         "ask telemetry"},
    };
}

std::vector<Feature> port_features() {
    return {
        {"that setting of a queue",
         {"port config <port> rxq|txq <queue> affinity", "set stat_qmap", "set port <port> rxq <queue> avail_thresh"}},
        {"access to descriptors", {"read rxd|txd", "port cleanup"}},
        {"resetting a port", {"port reset"}, "use port stop and port start"},
        {"a port's loopback mode", {"port config <ports> loopback"}},
        {"control of the cable and its module",
         {"port config <ports> speed_lanes", "set port <port> fec_mode|led|eeprom",
          "show port <port> fec|fec_mode|speed_lanes|eeprom|module_eeprom"},
         "use ethtool on the kernel's interface"},
        {"counters that can be switched off",
         {"port <port> enable|disable", "set xstats-hide-disabled|xstats-show-state"}},
        {"a choice of packet types", {"set port <port> ptype_mask", "show port <port> ptypes"}},
        {"tunnels on other UDP ports", {"port config <port> udp_tunnel_port add|rm geneve|vxlan-gpe|ecpri"}},
        {"QinQ offload", {"tx_vlan set <port> <inner> <outer>", "vlan set inner|outer"}},
        {"IPsec and MACsec",
         {"port config <ports> rx_offload|tx_offload security|macsec_strip|macsec_insert",
          "port <port> rxq|txq <queue> rx_offload|tx_offload security|macsec_strip|macsec_insert"}},
        {"hashing inside tunnels without a rule", {"port config all rss level-inner"}, "use a rule with: rss level 2"},
        {"that kind of hash",
         {format("port config <ports> rss|rss-hash-key {}", lacking_hash_names),
          "port config <port> rss-hash-algo simple_xor|symmetric_toeplitz_sort"},
         "see: help port config all rss"},
        {"hashed address filters", {"set port <port> uta"}, "use: mac_addr add"},
        {"control of virtual functions",
         {"show|clear|set vf", "mac_addr add port", "rx_vlan add|rm <vlan> port", "set port <port> vf",
          "set tx loopback", "set all queues", "tx_vlan set pvid", "show port info <port> representor"},
         "use ip link on the host"},
        {"bonding", {"create bonded|bonding", "add|remove|set|show bonding"}, "bond the kernel's interfaces"},
        {"DCB and priority flow control",
         {"port config <port> dcb", "set dcb|pfc_ctrl|pfc_queue_ctrl", "show port dcb_tc", "show config dcbfwdtc"},
         "use dcb on the kernel's interface"},
        {"traffic management",
         {"add|del|set|show|suspend|resume port tm", "port tm", "set|show port cman", "show port <port> queue"}},
        {"metering", {"add|del|create|enable|disable|get|set|show port meter"}},
        {"its drivers' own commands", {"mlx5", "show port fdir"}},
        {"clearing what is no counter", {"clear port info|summary|fdir|dcb_tc"}, "use: clear port stats"},
    };
}

std::vector<Feature> flow_features() {
    return {
        {"flow templates and queues",
         {"flow info|configure|pattern_template|actions_template|template_table|queue|push|pull|hash"},
         "use: flow create"},
        {"the miss action of a group", {"flow group"}, "give the group a last rule that takes all"},
        {"changing a rule", {"flow update"}, "use flow destroy and flow create"},
        {"queries of other actions than count and age", {"flow query <port> <rule> rss"}},
        {"rules named by user_id",
         {"flow query <port> <rule> count user_id"},
         "use the number that flow create prints"},
        {"changing a shared action", {"flow indirect_action <port> update|query_update"}},
        {"tunnel offload", {"flow tunnel"}},
        {"flex items", {"flow flex_item", "set flex_pattern"}},
        {"transfer rules", {"show port <port> flow"}, "use tc on the host"},
        {"connection tracking", {"set conntrack"}},
        {"IPv6 extension headers in rules", {"set ipv6_ext_push|ipv6_ext_remove"}},
    };
}

Command refusal(const std::string& syntax, const Feature& feature) {
    return {syntax + " ...", feature.name, [name = feature.name, remedy = feature.remedy](Testpmd&, Args args) {
                const std::string typed = detail::join(args.line.first(args.line.size() - args.rest.size()), " ");
                throw Error{ENOTSUP, format("{} is DPDK's command for {}, which Millrace lacks", typed, name), remedy};
            }};
}

}  // namespace

const Commands& lacking_commands() {
    static const Commands table = [] {
        Commands all;
        for (const auto family : {forwarding_features, port_features, flow_features}) {
            for (const Feature& feature : family()) {
                for (const std::string& syntax : feature.syntaxes) all.push_back(refusal(syntax, feature));
            }
        }
        return all;
    }();
    return table;
}

}  // namespace millrace::testpmd
