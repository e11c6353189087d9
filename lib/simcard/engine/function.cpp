#include "engine/function.hpp"

#include <algorithm>

#include "engine/switch.hpp"

namespace simcard {
namespace {

struct Range {
    std::uint32_t base, span, step = 1;
};

// Each kind has its own range where its numbers are wide enough, so that one used in the wrong place names nothing.
Range range_of(Kind kind, const Bus& bus) {
    constexpr std::uint32_t span = 1U << limits::log_objects, first_uar = 0x80;
    const std::uint32_t base = static_cast<unsigned>(kind) * span;
    switch (kind) {
        case Kind::context: return {1, (1U << limits::log_contexts) - 1};
        case Kind::uar: return {first_uar, bus.traits.uar_pages - first_uar};
        case Kind::eq: return {4, limits::event_queues};
        case Kind::queue_counter: return {1, limits::queue_counters};
        // These numbers have 32 bits.
        case Kind::flow_counter: return {1U << 30, span, FlowCounters::numbers_apart};
        case Kind::packet_reformat:
        case Kind::modify_header: return {base | 1U << 24, span};
        default: return {base, span};
    }
}

}  // namespace

Function::Function(Switch& own_switch, Port& own_port, Bus& own_bus, unsigned own_vport_number)
    : port_switch{own_switch},
      port{own_port},
      bus{own_bus},
      vport_number{own_vport_number},
      random_state_{settings().seed * max_ports + id()},
      link_was_up_{port.link_up()},
      flaps_seen_{port.flaps} {
    if (vport_number == 0) vport.grant.permanent_address = port.factory_address;
}

unsigned Function::random(unsigned bound) {
    random_state_ = random_state_ * 6364136223846793005U + 1442695040888963407U;
    return (random_state_ >> 33) % bound;
}

// Ports start at different places in the range, too.
std::uint32_t Function::enrol(Object& object) {
    Numbers& numbers = numbers_[static_cast<unsigned>(object.kind)];
    const auto [base, span, step] = range_of(object.kind, bus);
    firmware_requires(numbers.objects.size() < span, prm::Status::limit_exceeded, "the card has no more of {}",
                      name_of(object.kind));
    while (true) {
        const std::uint32_t number = base + (numbers.issued++ + port.index * (span / max_ports)) % span * step;
        if (numbers.objects.emplace(number, &object).second) return number;
    }
}

void Function::forget(const Object& object) {
    numbers_[static_cast<unsigned>(object.kind)].objects.erase(object.number);
    last_key_ = nullptr;
}

void Function::reset() {
    for (WorkQueue* queue : work_queues) queue->abandon();
    for (CompletionQueue* cq : completion_queues) cq->broken = true;
    std::vector<std::shared_ptr<Object>> all;
    for (const Numbers& numbers : numbers_) {
        for (const auto& [number, object] : numbers.objects) all.push_back(std::move(object->self));
    }
    all.clear();
    rates = {};
    vport.wish = {};
    vport.mtu = InterfaceState{}.mtu;
    vport.loops_unicast = vport.loops_multicast = false;
}

Object* Function::lookup(Kind kind, std::uint32_t number) const {
    const auto& objects = numbers_[static_cast<unsigned>(kind)].objects;
    const auto found = objects.find(number);
    return found == objects.end() ? nullptr : found->second;
}

Object& Function::find(Kind kind, std::uint32_t uid, std::uint32_t number) const {
    Object* const object = lookup(kind, number);
    firmware_requires(object != nullptr && (uid % shared_uid == 0 || object->uid == uid || object->uid == shared_uid),
                      prm::Status::bad_resource, "this context has no {} {:#x}", name_of(kind), number);
    return *object;
}

const Mkey* Function::mkey(std::uint32_t key) const {
    if (last_key_ == nullptr || last_key_->key() != key) last_key_ = static_cast<Mkey*>(lookup(Kind::mkey, key >> 8));
    return last_key_ != nullptr && last_key_->key() == key ? last_key_ : nullptr;
}

std::size_t Function::count_in_contexts(Kind kind) const {
    return std::ranges::count_if(numbers_[static_cast<unsigned>(kind)].objects,
                                 [](const auto& each) { return each.second->uid % shared_uid != 0; });
}

void Function::start_round() {
    round_start_ = now();
    const std::int64_t held = board().held_time;
    between_instants_ = held != 0 ? 0 : 8;
    instant_ = held != 0 ? held : std::max(instant_, round_start_ - 8 * Intake::frames_per_round);
}

bool Function::send_posted(bool for_programs) {
    bool busy = false;
    for (WorkQueue* queue : work_queues) busy |= (for_programs || !queue->is_programs) && queue->work();
    for (HairpinSq* queue : hairpin_queues) busy |= queue->work();
    return busy;
}

std::int64_t Function::next_due(const WorkQueue* except) const {
    std::int64_t first = INT64_MAX;
    for (const WorkQueue* queue : work_queues)
        first = queue == except ? first : std::min(first, queue->due().value_or(first));
    return first;
}

bool Function::has_send_backlog() const {
    return std::ranges::any_of(work_queues, [](const WorkQueue* queue) {
        return queue->kind == Kind::sq && static_cast<const SendQueue*>(queue)->has_backlog();
    });
}

bool Function::write_completions(bool for_programs) {
    bool held_back = false;
    for (CompletionQueue* cq : completion_queues) {
        if (cq->serves_program && !for_programs) continue;
        if (cq->serves_program && cq->has_pending() && delays_work()) {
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

void Function::raise(const Event& event) {
    for (EventQueue* queue : event_queues) {
        if (queue->spec.types[event.type()]) queue->post(event);
    }
}

bool Function::link_up() const {
    using Link = Vport::Grant::Link;
    return vport.grant.link == Link::as_the_port ? port.link_up() : vport.grant.link == Link::up && !board().removed;
}

void Function::announce_link(bool up) {
    constexpr unsigned port_number_at = Event::data_at + 8;
    Event event = Event::of(Event::port_change);
    event[Event::subtype_at] = up ? Event::port_active : Event::port_down;
    event[port_number_at] = 1 << 4;
    link_was_up_ = up;
    raise(event);
}

// A flap is reported even if it was over before the card looked.
void Function::watch_link() {
    const bool up = link_up(), flapped = std::exchange(flaps_seen_, port.flaps) != port.flaps;
    if (link_was_up_ && (!up || flapped)) announce_link(false);
    if (!link_was_up_ && up) announce_link(true);
}

void Function::check_doorbells_rung() {
    for (WorkQueue* queue : work_queues) {
        if (queue->kind == Kind::sq && queue->is_programs && queue->state() == QueueState::ready) {
            static_cast<SendQueue*>(queue)->check_rung("the card was stepped");
        }
    }
}

void Function::check_mappings() {
    for (WorkQueue* queue : work_queues) queue->check_mapping();
    for (CompletionQueue* cq : completion_queues)
        cq->broken |= !cq->spec.ring.is_mapped() || !cq->spec.record.is_mapped();
}

}  // namespace simcard
