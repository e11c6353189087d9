#include "engine/function.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <csignal>

namespace simcard {
namespace {

constexpr unsigned frames_per_round = 64, most_rounds_given_way = 1000;
/// How long the control path must have been still before a patient wire sends frames that a queue will get, and
/// before it sends those that no queue will get, to a program that is not polling.
constexpr std::int64_t quiet_for_hits = 20 * millisecond, quiet_for_misses = 3 * second;

/// UDP over IPv4 from 198.18.0.1 to 198.18.0.2 (RFC 2544's range). The payload starts with the frame's number.
void make_generated_frame(const Port& port, std::uint64_t number, std::vector<std::uint8_t>& frame) {
    constexpr unsigned ip = 14, udp = 34, payload = 42, source_ports = 60000, first_port = 1024;
    constexpr std::uint32_t first_source = 0xc6120001, destination = 0xc6120002;
    const std::uint32_t ip_length = port.generator.size - ip, udp_length = port.generator.size - udp;
    if (frame.empty()) {
        frame = {0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 1, 0, 8, 0, 0x45, 0, 0, 0, 0, 0, 0x40, 0, 64, IPPROTO_UDP};
        frame.resize(port.generator.size);
        store16(&frame[ip + 2], ip_length);
        store32(&frame[ip + 16], destination);
        store16(&frame[udp + 2], 9);
        store16(&frame[udp + 4], udp_length);
    }
    const std::uint32_t flow = number % port.generator.flows;
    const std::uint32_t source = first_source + (flow / source_ports << 8),
                        source_port = first_port + flow % source_ports;
    std::memcpy(frame.data(), port.interface.mac.data(), 6);
    store32(&frame[ip + 12], source);
    store16(&frame[udp], source_port);
    store32(&frame[payload], number >> 32);
    store32(&frame[payload + 4], number);
    // The rest of the payload is zero, so the sums need not be read back from the frame.
    const std::uint64_t shared = std::uint64_t{source} + destination + IPPROTO_UDP;
    store16(&frame[ip + 10], ~fold_sum(shared + 0x4500 + ip_length + 0x4000 + (64 << 8)));
    const std::uint16_t checksum =
        ~fold_sum(shared + 2 * udp_length + source_port + 9 + (number >> 32) + (number & 0xffffffff));
    store16(&frame[udp + 6], checksum == 0 ? 0xffff : checksum);
}

}  // namespace

Function::Function(Port& own_port, bool exact_doorbells)
    : port{own_port}, exact_doorbells_{exact_doorbells}, random_state_{settings().seed * max_ports + port.index} {}

unsigned Function::random(unsigned bound) {
    random_state_ = random_state_ * 6364136223846793005U + 1442695040888963407U;
    return (random_state_ >> 33) % bound;
}

// Each kind and each port has its own range, so that a number used in the wrong place names nothing.
std::uint32_t Function::enrol(Object& object) {
    Numbers& numbers = numbers_[static_cast<unsigned>(object.kind)];
    const bool short_number = object.kind == Kind::queue_counter;
    const bool is_uar = object.kind == Kind::uar;
    const std::uint32_t span = short_number ? limits::queue_counters : is_uar ? 0x4000 : 1U << limits::log_objects;
    std::uint32_t base = short_number ? 1 : is_uar ? 0x80 : static_cast<unsigned>(object.kind) * span;
    if (object.kind == Kind::flow_counter) base |= 1U << 24;  // theirs are the only numbers with 32 bits
    firmware_requires(numbers.objects.size() < span, prm::Status::limit_exceeded, "the card has no more of {}",
                      name_of(object.kind));
    while (true) {
        const std::uint32_t number = base + (numbers.issued++ + port.index * (span / max_ports)) % span;
        if (numbers.objects.emplace(number, &object).second) return number;
    }
}

void Function::forget(const Object& object) {
    numbers_[static_cast<unsigned>(object.kind)].objects.erase(object.number);
    last_key_ = nullptr;
}

Object* Function::lookup(Kind kind, std::uint32_t number) const {
    const auto& objects = numbers_[static_cast<unsigned>(kind)].objects;
    const auto found = objects.find(number);
    return found == objects.end() ? nullptr : found->second;
}

const Mkey* Function::mkey(std::uint32_t key) const {
    if (last_key_ == nullptr || last_key_->key() != key) last_key_ = static_cast<Mkey*>(lookup(Kind::mkey, key >> 8));
    return last_key_ != nullptr && last_key_->key() == key ? last_key_ : nullptr;
}

void Function::add_rule(const Rule& rule) {
    pid_t holder = port.receiver;
    if (holder != getpid()) {
        const bool vacant = holder == 0 || (kill(holder, 0) != 0 && errno == ESRCH);
        if (!vacant || !port.receiver.compare_exchange_strong(holder, getpid())) {
            logger.error(
                "process {} has rules on port {}, and the simulated card lets only one process at a time "
                "receive on a port",
                holder, port.index);
            throw Refusal{EBUSY, "another process has rules on this port"};
        }
    }
    tables_[rule.spec.table].add(rule);
    steering_settled_ = false;
    consumed_at_change_.reset();
}

void Function::remove_rule(const Rule& rule) {
    FlowTable& table = tables_[rule.spec.table];
    table.remove(rule);
    if (table.empty()) tables_.erase(rule.spec.table);
    steering_settled_ = false;
    consumed_at_change_.reset();
    if (!tables_.empty()) return;
    port.receiver = 0;
    board().launcher_bell.ring();
}

void Function::add_to_route(const FlowEntry& entry, Bytes frame, const Headers& headers) {
    const std::size_t first = route_.targets.size();
    for (const Rule* rule : entry.rules) {
        if (rule->spec.counter) route_.counters.push_back(rule->spec.counter.get());
        const Tir* tir = rule->spec.destination.get();
        const auto same = [&](const Target& target) { return target.tir == tir; };
        if (tir == nullptr || std::ranges::any_of(std::span{route_.targets}.subspan(first), same)) continue;
        Target& target = route_.targets.emplace_back(tir, frame, headers, entry.rules.front()->spec.tag.value_or(0));
        target.queue = &tir->choose_queue(target.arrival);
    }
}

void Function::plan_route(Bytes frame, const Headers& headers) {
    route_.targets.clear();
    route_.counters.clear();
    route_.fate = RuleSpec::Fate::kernel;
    const MatchKey key = make_match_key(frame, headers);
    bool decided = false;
    for (const auto& [level, table] : tables_) {
        // The leftovers are behind the kernel's own tables, and a sniffer is beside them all.
        if (level != flow_table::sniffer && decided) continue;
        if (level == flow_table::leftovers && port.kernel_wants(frame)) continue;
        const FlowEntry* entry = table.find(key);
        if (entry == nullptr) continue;
        add_to_route(*entry, frame, headers);
        if (level == flow_table::sniffer || (level < flow_table::multicast && level % 2 == 0)) continue;
        route_.fate = RuleSpec::Fate::queue;
        for (const Rule* rule : entry->rules) route_.fate = std::max(route_.fate, rule->spec.fate);
        decided = true;
    }
}

void Function::follow_route(Bytes frame, const TransportDomain* sender) {
    for (FlowCounter* counter : route_.counters) {
        ++counter->packets;
        counter->octets += frame.size() + fcs_length;
    }
    const unsigned own_kind = is_multicast(frame) ? Tir::own_multicast : Tir::own_unicast;
    for (const Target& target : route_.targets) {
        if (sender != nullptr && target.tir->domain.get() == sender &&
            (target.tir->allowed_own_frames & own_kind) == 0) {
            port.drop(Drop::own_frame);
        } else {
            target.queue->deliver(target.arrival);
        }
    }
    if (route_.fate == RuleSpec::Fate::drop) port.drop(Drop::rule);
    if (route_.fate == RuleSpec::Fate::kernel) port.pass_to_kernel(frame);
}

// A program installs its rules one by one. It is taken to have finished once it polls, or has long been still.
bool Function::program_has_settled() {
    if (steering_settled_) return true;
    std::uint64_t consumed = 0;
    for (const CompletionQueue* cq : completion_queues) consumed += cq->consumer_index();
    if (!consumed_at_change_) consumed_at_change_ = consumed;
    return steering_settled_ = consumed != consumed_at_change_ || round_start_ - last_command_ > quiet_for_misses;
}

bool Function::must_wait(Bytes frame) {
    if (!port.link_up()) return true;
    if (!port.would_admit(frame)) return false;
    if (!settings().manual) {
        if (route_.targets.empty()) return !program_has_settled();
        if (round_start_ - last_command_ < quiet_for_hits && !program_has_settled()) return true;
    }
    return std::ranges::any_of(route_.targets,
                               [&](const Target& target) { return !target.queue->can_take(frame.size()); });
}

bool Function::take_from_wire(Bytes frame) {
    const Headers headers{frame};
    plan_route(frame, headers);
    if (port.patient && must_wait(frame)) return false;
    if (port.admit(frame)) follow_route(frame, nullptr);
    return true;
}

unsigned Function::generate(unsigned limit) {
    // All are made first: reading a frame straight after writing it in pieces stalls the CPU.
    Generator& source = port.generator;
    const unsigned count = std::min<std::uint64_t>(limit, source.count - source.made);
    generated_.resize(frames_per_round);
    for (unsigned i = 0; i < count; ++i) make_generated_frame(port, source.made + i, generated_[i]);
    unsigned made = 0;
    for (; made < count && take_from_wire(generated_[made]); ++made) source.made.add_alone();
    return made;
}

void Function::start_round() {
    round_start_ = now();
    instant_ = std::max(instant_, round_start_ - 8 * frames_per_round);
}

bool Function::send_posted() {
    bool busy = false;
    for (WorkQueue* queue : work_queues) busy |= queue->work();
    return busy;
}

bool Function::has_send_backlog() const {
    return std::ranges::any_of(work_queues, [](const WorkQueue* queue) {
        return queue->kind == Kind::sq && static_cast<const SendQueue*>(queue)->has_backlog();
    });
}

bool Function::receive(bool senders_behind) {
    if (tables_.empty()) return false;
    if (port.patient && senders_behind && ++rounds_given_way_ < most_rounds_given_way) return false;
    rounds_given_way_ = 0;
    const unsigned limit = settings().awkward && !settings().manual ? 1 + random(frames_per_round) : frames_per_round;
    unsigned count = port.inbound.drain(limit, [this](Bytes frame) { return take_from_wire(frame); });
    if (port.wire != WireKind::gen) return count != 0;
    // A step would never end if frames that no queue takes counted as work.
    const std::uint64_t delivered = port.counters.delivered;
    const bool generated = generate(limit) != 0 && (!settings().manual || port.counters.delivered != delivered);
    return generated || count != 0;
}

bool Function::write_completions() {
    bool held_back = false;
    for (CompletionQueue* cq : completion_queues) {
        if (cq->has_pending() && dawdles()) {
            held_back = true;
        } else {
            cq->flush();
        }
    }
    return held_back;
}

void Function::flush_completions() {
    for (CompletionQueue* cq : completion_queues) cq->flush();
}

void Function::check_doorbells_rung() {
    for (WorkQueue* queue : work_queues) {
        if (queue->kind == Kind::sq && queue->state() == QueueState::ready) {
            static_cast<SendQueue*>(queue)->check_rung("the card was stepped");
        }
    }
}

void Function::send(Bytes frame, const TransportDomain& domain) {
    const bool loops = contexts > 1 || loopback_requests > 0;
    const bool to_itself = loops && port.is_own_address(frame);
    if (!to_itself) port.transmit(frame);
    if (to_itself || (loops && is_multicast(frame))) {
        std::vector<std::uint8_t> padded{frame.begin(), frame.end()};
        padded.resize(std::max(frame.size(), min_frame));
        const Headers headers{padded};
        plan_route(padded, headers);
        follow_route(padded, &domain);
    }
}

void Function::store_to_uar(std::uint32_t page, unsigned offset, Bytes value) {
    if (board().removed) return;  // the kernel has put a dummy page in its place
    const bool is_arm = offset == MLX5_CQ_DOORBELL;
    // The rest of a send register takes BlueFlame's copy of the descriptor, which the card is free to ignore.
    if (offset > Uar::first_register && offset % Uar::register_size != 0) return;
    if (!is_arm && offset < Uar::first_register) {
        return report_violation(port, format("offset {:#x} of a UAR page was written, and holds no doorbell", offset));
    }
    if (value.size() < 8) {
        return report_violation(port, format("a doorbell was rung with a {}-byte store; use one of 8", value.size()));
    }
    const std::uint32_t number = is_arm ? load32(&value[4]) & 0xffffff : load32(&value[4]) >> 8;
    Object* queue = lookup(is_arm ? Kind::cq : Kind::sq, number);
    if (queue == nullptr) {
        return report_violation(
            port, format("a doorbell names {} {:#x}, which does not exist on this port", is_arm ? "cq" : "sq", number));
    }
    if (!is_arm) {
        mlx5_wqe_ctrl_seg first_words{};
        std::memcpy(&first_words, value.data(), 8);
        return static_cast<SendQueue*>(queue)->ring(page, first_words);
    }
    auto& cq = *static_cast<CompletionQueue*>(queue);
    if (cq.spec.uar->number == page) return cq.arm(load32(value.data()));
    report_violation(port, format("{} was armed on UAR page {:#x}, where the card ignores it; use page {:#x}, which "
                                  "the queue was created with",
                                  cq.name(), page, cq.spec.uar->number));
}

void Function::check_mappings() {
    for (WorkQueue* queue : work_queues) queue->check_mapping();
    for (CompletionQueue* cq : completion_queues)
        cq->broken |= !cq->spec.ring.is_mapped() || !cq->spec.record.is_mapped();
}

}  // namespace simcard
