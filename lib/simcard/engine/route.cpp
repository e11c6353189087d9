#include "engine/route.hpp"

namespace simcard {

void Route::clear() {
    targets.clear();
    vports.clear();
    counts_.clear();
    visits_.clear();
    drops_.clear();
    if (!kept_.empty()) kept_.clear();
}

ParsedFrame& Route::keep(std::vector<std::uint8_t> bytes) {
    bytes.resize(std::max(bytes.size(), min_frame));
    return kept_.emplace_back(std::move(bytes)).frame;
}

Route::Verdict Route::walk(const FlowTable* table, const ParsedFrame& frame) {
    std::uint32_t tag = 0;
    while (table != nullptr && !table->function.bus.interface_takes(table->port(), table->level, frame.bytes)) {
        const FlowEntry* const entry = table->find(frame.key);
        if (entry == nullptr) {
            table = table->miss.get();
            continue;
        }
        if (entry->tag != 0) tag = entry->tag;
        for (const auto& counter : entry->counters) counts_.emplace_back(counter.get(), frame.bytes.size());
        for (const auto& tir : entry->tirs) targets.emplace_back(*tir, frame, tag);
        for (const std::uint16_t vport : entry->vports) vports.push_back(vport);
        if (!entry->next) return entry->drops ? Verdict::dropped : Verdict::taken;
        table = entry->next.get();
    }
    return Verdict::missed;
}

void Route::enter(Function& function, const ParsedFrame& frame) {
    const Verdict verdict = walk(function.root(TableType::nic_receive), frame);
    if (const FlowTable* sniffer = function.root(TableType::receive_sniffer)) walk(sniffer, frame);
    if (verdict == Verdict::dropped) drop(Drop::rule);
    if (verdict == Verdict::missed || function.bus.traits.virtual_functions != 0)
        visits_.push_back({function, frame.bytes, verdict == Verdict::missed});
}

void Route::follow(Port& port, const TransportDomain* sender) {
    for (const auto& [counter, length] : counts_) {
        ++counter->packets;
        counter->octets += length + fcs_length;
    }
    for (const Target& target : targets) {
        const unsigned own_kind = is_multicast(target.arrival.frame) ? Tir::own_multicast : Tir::own_unicast;
        if (sender != nullptr && target.tir.domain.get() == sender && (target.tir.allowed_own_frames & own_kind) == 0) {
            port.drop(Drop::own_frame);
        } else {
            target.queue.deliver(target.arrival);
        }
    }
    for (const Visit& visit : visits_) {
        visit.function.vport.received.add(visit.frame);
        if (visit.missed) visit.function.bus.take_miss(port, visit.frame);
    }
    for (const Drop reason : drops_) port.drop(reason);
}

}  // namespace simcard
