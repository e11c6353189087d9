#include "layout.hpp"

namespace millrace::testpmd {

namespace {

std::size_t partner_of(std::size_t index, std::size_t count, const ForwardOptions& options) {
    if (options.mode->sends == Mode::Sends::back || options.topology == Topology::loop) return index;
    if (options.topology == Topology::chained) return (index + 1) % count;
    return std::min(index ^ 1, count - 1);  // one left over pairs with itself
}

void require_queues(const Mode& mode, bool needed, unsigned count, const char* name) {
    if (!needed || count != 0) return;
    throw Error{EINVAL, format("the {} mode cannot work with --{}=0", mode.name, name), "give 1 or more"};
}

}  // namespace

std::vector<unsigned> forwarding_lcores(const Eal& eal, const ForwardOptions& options) {
    std::vector<unsigned> lcores{eal.workers().begin(), eal.workers().end()};
    if (lcores.empty()) lcores = {eal.main_lcore()};
    for (const unsigned lcore : options.lcores) {
        if (std::ranges::count(lcores, lcore) != 0) continue;
        throw Error{EINVAL, format("lcore {} cannot forward", lcore), "choose among those of -l, but for the main one"};
    }
    if (!options.lcores.empty()) lcores = options.lcores;
    const unsigned wanted = options.core_count();
    if (wanted <= lcores.size()) return lcores;
    throw Error{EINVAL, format("--nb-cores={} is more than the {} that can forward", wanted, lcores.size()),
                format("give -l {} lcores, as the first does not forward", wanted + 1)};
}

std::vector<unsigned> forwarding_ports(const ForwardOptions& options, Ports& ports) {
    std::vector<unsigned> ids;
    for (const unsigned id : options.ports) ids.push_back(ports.at(id).id());
    if (ids.empty()) {
        for (const TestPort* port : ports.all()) ids.push_back(port->id());
    }
    const std::size_t wanted = options.port_count.value_or(ids.size());
    if (wanted > ids.size()) {
        throw Error{EINVAL, format("--nb-ports={} is more than there are", wanted),
                    format("give {} at most", ids.size())};
    }
    ids.resize(wanted);
    return ids;
}

Layout Layout::plan(const Eal& eal, const Options& options, Ports& ports) {
    const Mode& mode = *options.forward.mode;
    const unsigned tx_queues = options.port.tx_queues;
    const bool sends = mode.sends != Mode::Sends::nothing;
    require_queues(mode, mode.receives, options.port.rx_queues, "rxq");
    require_queues(mode, sends, tx_queues, "txq");
    Layout layout{forwarding_ports(options.forward, ports)};
    const std::size_t port_count = layout.ports.size();
    const unsigned queues = mode.receives ? options.port.rx_queues : tx_queues;

    // Streams that share a send queue must share an lcore, so such a group is what lcores are dealt.
    const unsigned groups_per_port = sends ? std::min(queues, tx_queues) : queues;
    const std::size_t groups = groups_per_port * port_count;
    const std::vector<unsigned> lcores = forwarding_lcores(eal, options.forward);
    for (std::size_t i = 0; i < std::min<std::size_t>(options.forward.core_count(), groups); ++i) {
        layout.cores.push_back({lcores[i]});
    }
    for (unsigned queue = 0; queue < queues; ++queue) {
        for (std::size_t i = 0; i < port_count; ++i) {
            const std::size_t group = queue % groups_per_port * port_count + i;
            const Stream::End to{layout.ports[partner_of(i, port_count, options.forward)], queue % groups_per_port};
            layout.cores[group * layout.cores.size() / groups].routes.push_back(
                {{layout.ports[i], queue}, to, to.queue < tx_queues});
        }
    }
    return layout;
}

std::size_t Layout::route_count() const {
    std::size_t count = 0;
    for (const Core& core : cores) count += core.routes.size();
    return count;
}

}  // namespace millrace::testpmd
