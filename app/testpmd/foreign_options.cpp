#include <millrace/detail/text.hpp>

#include "options.hpp"

namespace millrace::testpmd {

namespace {

using Value = const detail::OptionValue&;

void ignore(Value /*unused*/) {}
void needless(Value value) { log::user.notice("{} has no effect here", value.name); }
void retired(Value value) { log::user.notice("{} is retired, and has no effect", value.name); }

/// `harmless` is the value, if any, that asks for nothing.
auto lacking(const char* feature, std::optional<std::uint64_t> harmless = {}, const char* remedy = "leave it out") {
    return [=](Value value) {
        if (harmless && detail::to_number(value.text) == harmless) return;
        throw Error{ENOTSUP, format("{} needs {}, which Millrace lacks", value.name, feature), remedy};
    };
}

}  // namespace

std::vector<detail::Option> foreign_options() {
    const detail::Option groups[] = {
        {"--numa --no-mlockall --mlockall --enable-drop-en --rss-level-outer", "", "", ignore},
        {"--no-numa --no-rmv-interrupt --no-iova-contig --mp-anon", "", "", needless},
        {"--txpt --txht --txwt --txfreet --txrst --rxpt --rxht --rxwt --rxfreet", "N", "", needless},
        {"--ring-numa-config --mp-alloc", "VALUE", "", needless},
        {"--crc-strip --disable-hw-vlan --disable-hw-vlan-filter --disable-hw-vlan-strip --disable-hw-vlan-extend", "",
         "", retired},
        {"--txqflags", "MASK", "", retired},
        {"--hairpin-map", "VALUE", "",
         lacking("a free choice of hairpin peers", 0, "use --hairpinq and --hairpin-mode")},
        {"--disable-crc-strip", "", "", lacking("keeping the frame check sequence")},
        {"--enable-hw-vlan-extend --enable-hw-qinq-strip", "", "", lacking("QinQ offload")},
        {"--rss-level-inner", "", "",
         lacking("hashing inside tunnels without a rule", {}, "use a rule with: rss level 2")},
        {"--rxhdrs", "LIST", "", lacking("splitting by protocol", {}, "give lengths with --rxpkts")},
        {"--multi-rx-mempool", "", "", lacking("a choice of pools by length")},
        {"--latencystats --bitrate-stats", "LCORE", "",
         lacking("DPDK's metrics library", {}, "leave it out; --stats-period and top show the rates")},
        {"--eth-link-speed", "MEGABITS", "", lacking("control of the link", {}, "set the speed with ethtool -s")},
        {"--hot-plug", "", "", lacking("watching the bus for devices", {}, "use port attach and port detach")},
        {"--vxlan-gpe-port", "PORT", "", lacking("tunnels on other UDP ports", 4790)},
        {"--geneve-parsed-port", "PORT", "", lacking("tunnels on other UDP ports", 6081)},
        {"--num-procs", "N", "", lacking("secondary processes", 1)},
        {"--proc-id", "N", "", lacking("secondary processes", 0)},
        {"--noisy-forward-mode --noisy-tx-sw-buffer-size --noisy-tx-sw-buffer-flushtime --noisy-lkup-memory "
         "--noisy-lkup-num-writes --noisy-lkup-num-reads --noisy-lkup-num-reads-writes",
         "VALUE", "", lacking("the noisy forwarding mode", 0)},
    };
    std::vector<detail::Option> table;
    for (const detail::Option& group : groups) {
        for (const std::string_view name : detail::split(group.names, ' ')) {
            table.push_back(detail::repeatable({name, group.value, "", group.apply}));
        }
    }
    return table;
}

}  // namespace millrace::testpmd
