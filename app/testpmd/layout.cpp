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
    const bool sends = mode.sends != Mode::Sends::nothing;
    Layout layout{forwarding_ports(options.forward, ports)};

    // Streams that share a queue must share an lcore, so such a group is what lcores are dealt.
    const bool shares = mode.receives && options.port.ports_that_share != 0;
    std::map<std::pair<unsigned, std::size_t>, std::size_t> group_numbers;  // by send queue and place of the port
    std::map<std::pair<unsigned, std::size_t>, Route> routes;               // by receive queue and the same
    for (std::size_t i = 0; i < layout.ports.size(); ++i) {
        const TestPort& from = ports.at(layout.ports[i]);
        const TestPort& to = ports.at(layout.ports[partner_of(i, layout.ports.size(), options.forward)]);
        const unsigned rx_queues = from.queue_count(Direction::rx), tx_queues = to.queue_count(Direction::tx);
        require_queues(mode, mode.receives, rx_queues, "rxq");
        require_queues(mode, sends, tx_queues, "txq");
        for (unsigned queue = 0; queue < (mode.receives ? rx_queues : tx_queues); ++queue) {
            const Stream::End end{to.id(), sends ? queue % tx_queues : queue};
            routes.insert({{queue, i}, {{from.id(), queue}, end, end.queue < tx_queues}});
            group_numbers[{end.queue, shares ? 0 : i}];
        }
    }
    std::size_t groups = 0;
    for (auto& [group, number] : group_numbers) number = groups++;
    const std::vector<unsigned> lcores = forwarding_lcores(eal, options.forward);
    for (std::size_t i = 0; i < std::min<std::size_t>(options.forward.core_count(), groups); ++i) {
        layout.cores.push_back({lcores[i]});
    }
    for (const auto& [place, route] : routes) {
        const std::size_t group = group_numbers[{route.to.queue, shares ? 0 : place.second}];
        layout.cores[group * layout.cores.size() / groups].routes.push_back(route);
    }
    return layout;
}

bool Layout::sends_on(Stream::End queue) const {
    return std::ranges::any_of(
        cores, [&](const Core& core) { return std::ranges::count(core.routes, queue, &Route::to) != 0; });
}

std::size_t Layout::route_count() const {
    std::size_t count = 0;
    for (const Core& core : cores) count += core.routes.size();
    return count;
}

}  // namespace millrace::testpmd
