// Verbs flow specifications, translated as the kernel's mlx5 driver translates them.
#pragma once

#include "kernel/steering.hpp"

namespace simcard {

class FlowSpecs {
public:
    FlowSpecs(Bytes specs, unsigned count);

    RuleSpec rule;
    std::optional<std::uint32_t> counters_handle;
    std::vector<std::uint32_t> action_handles;
    /// Judged by the first specification alone.
    bool multicast_only = false;

private:
    template <typename Filter>
    struct Pair {
        Filter value{}, mask{};
    };
    template <typename Filter>
    static Pair<Filter> filters(Bytes body);

    void add(std::uint32_t type, Bytes body, bool first);
    void add_ethernet(unsigned section, Bytes body, bool first);
    void add_ipv4(unsigned section, Bytes body, bool first);
    void add_ipv6(unsigned section, Bytes body);
    void add_ports(unsigned section, Bytes body, std::uint8_t protocol);
    void add_gre(Bytes body);
    void set_protocol(unsigned section, std::uint8_t value, std::uint8_t mask);
    void set_ip_version(unsigned section, unsigned version);
    void check_ethertype(unsigned section) const;
    template <typename T>
    void set(unsigned offset, const T& value, const T& mask, unsigned skipped = 0);
};

}  // namespace simcard
