#include "engine/route.hpp"

namespace simcard {

Registers ParsedFrame::registers() const {
    Registers registers{load32(&key[match::register_a]), register_b};
    for (unsigned number = 0; number < 8; ++number)
        registers.c[number] = load32(&key[match::register_c_7 + 4 * (7 - number)]);
    return registers;
}

void ParsedFrame::set_registers(const Registers& registers) {
    store32(&key[match::register_a], registers.a);
    register_b = registers.b;
    for (unsigned number = 0; number < 8; ++number)
        store32(&key[match::register_c_7 + 4 * (7 - number)], registers.c[number]);
}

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
    return kept_.emplace_back(std::move(bytes), parser_).frame;
}

const ParsedFrame& Route::rewrite(const ParsedFrame& frame, const Rewrites& rewrites) {
    Rewriter rewriter{frame.bytes, frame.registers(), parser_};
    rewrites.apply(rewriter);
    ParsedFrame& rewritten = keep(std::move(rewriter.bytes));
    rewritten.set_registers(rewriter.registers);
    std::copy(&frame.key[match::source_queue], &frame.key[match::second_vlan], &rewritten.key[match::source_queue]);
    return rewritten;
}

Route::Verdict Route::walk(const FlowTable* table, const ParsedFrame*& frame, std::uint32_t tag, unsigned passed) {
    while (table != nullptr && !table->function.bus.interface_takes(*table, frame->bytes)) {
        if (++passed > limits::tables_on_the_way) {
            report_violation(table->port(), format("a frame goes round and round through {}", table->name()));
            return Verdict::dropped;
        }
        if (behind_lag_demux_ != nullptr && table == table->function.lag_demux) table = behind_lag_demux_;
        const FlowEntry* const entry = table->find(frame->key);
        if (entry == nullptr) {
            // No way leads back from a program's own table to the kernel's.
            if (!table->miss && table->uid != 0 && table->type == TableType::nic_receive) return Verdict::dropped;
            table = table->miss.get();
            continue;
        }
        if (entry->tag != 0) tag = entry->tag;
        if (entry->counter) counts_.emplace_back(entry->counter.get(), frame->bytes.size());
        if (entry->rewrites) frame = &rewrite(*frame, *entry->rewrites);
        for (const auto& tir : entry->tirs) targets.emplace_back(*tir, *frame, tag);
        for (const std::uint16_t vport : entry->vports) vports.push_back(vport);
        if (entry->tables.empty()) return entry->drops ? Verdict::dropped : Verdict::taken;
        for (const auto& other : std::span{entry->tables}.subspan(1)) {
            const ParsedFrame* copy = frame;
            if (walk(other.get(), copy, tag, passed) == Verdict::dropped) drop(Drop::rule);
        }
        table = entry->tables.front().get();
    }
    return Verdict::missed;
}

void Route::enter(Function& function, const ParsedFrame& frame, Function* lag_master) {
    const FlowTable* const own = function.root(TableType::nic_receive);
    behind_lag_demux_ = lag_master != nullptr ? own : nullptr;
    const Verdict verdict = walk(lag_master != nullptr ? lag_master->root(TableType::nic_receive) : own, frame);
    if (const FlowTable* sniffer = function.root(TableType::receive_sniffer)) walk(sniffer, frame);
    if (verdict == Verdict::dropped) drop(Drop::rule);
    if (verdict == Verdict::missed || function.bus.traits.virtual_functions != 0)
        visits_.push_back({function, frame.bytes, verdict == Verdict::missed});
}

void Route::follow(Port& port, const TransportDomain* sender, std::int64_t time) {
    for (const auto& [counter, length] : counts_) {
        ++counter->packets;
        counter->octets += length + fcs_length;
    }
    for (Target& target : targets) {
        target.arrival.time = time;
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
