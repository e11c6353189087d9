#include "kernel/driver.hpp"

#include <algorithm>

#include "kernel/context.hpp"

namespace simcard {
namespace {

using layout::ListType;
using layout::ModifyNicVport;
using layout::NicVport;

void set_addresses(const CommandChannel& channel, ListType type, std::vector<Mac> addresses) {
    addresses.resize(std::min<std::size_t>(addresses.size(), 1U << limits::log_address_list));
    auto change =
        new_command<ModifyNicVport>(Op::modify_nic_vport_context, 0, addresses.size() * layout::ListedAddress::size);
    const auto context = change.at(ModifyNicVport::context);
    change.set(ModifyNicVport::sets_list, true);
    context.set(NicVport::allowed_list_type, type);
    context.set(NicVport::allowed_list_size, addresses.size());
    for (std::size_t index = 0; index < addresses.size(); ++index)
        std::ranges::copy(addresses[index], context.at(NicVport::list, index).at(layout::ListedAddress::mac).begin());
    channel.ask(change);
}

}  // namespace

Driver::Eq::Eq(const CommandChannel& channel, std::uint32_t uar, unsigned vector, std::uint64_t types) {
    using In = layout::CreateEq;
    for (Event& event : ring) event[Event::owner_at] = 1;
    auto create = new_command<In>(Op::create_eq, types == 0 ? Function::shared_uid : 0, 8);
    create.set(In::log_eq_size, log_size);
    create.set(In::uar_page, uar);
    create.set(In::intr, vector);
    create.set(In::event_bitmask, types);
    mapping.list_pages(create.bytes().subspan(In::size), prm::log_adapter_page);
    part.emplace(channel.make(create));
}

Driver::Eq& Driver::add_eq(unsigned vector, std::uint64_t types) {
    const auto [place, is_new] = event_queues_.try_emplace(vector, *this, uar_->number, vector, types);
    if (is_new) arm(place->second);
    return place->second;
}

void Driver::arm(const Eq& queue) {
    std::array<std::uint8_t, 4> word{};
    store32(word.data(), queue.part->number << 24 | (queue.consumed & 0xffffff));
    function.store_to_uar(uar_->number, EventQueue::arming_doorbell, word);
}

std::uint32_t Driver::completion_eq(unsigned vector) { return add_eq(1 + vector, 0).part->number; }

bool Driver::is_completion_eq(std::uint32_t number) const {
    return std::ranges::any_of(event_queues_,
                               [&](const auto& each) { return each.first != 0 && each.second.part->number == number; });
}

void Driver::attach(Context& context) {
    if (!uar_) {
        uar_.emplace(make(new_command(Op::alloc_uar)));
        queue_counter_.emplace(make(new_command(Op::alloc_q_counter, Function::shared_uid)));
        add_eq(0, 1U << Event::cq_error | 1U << Event::port_change);
    }
    contexts_.push_back(&context);
    set_loopback();
}

void Driver::detach(Context& context) {
    std::erase(contexts_, &context);
    set_loopback();
}

void Driver::count_loopback_request(int change) {
    loopback_requests_ += change;
    set_loopback();
}

void Driver::set_loopback() {
    const bool off = contexts_.size() < 2 && loopback_requests_ == 0;
    auto change = new_command<ModifyNicVport>(Op::modify_nic_vport_context);
    change.set(ModifyNicVport::sets_uc_local_lb, true);
    change.set(ModifyNicVport::sets_mc_local_lb, true);
    change.at(ModifyNicVport::context).set(NicVport::disable_uc_local_lb, off);
    change.at(ModifyNicVport::context).set(NicVport::disable_mc_local_lb, off);
    ask(change);
}

void Driver::interrupt(unsigned vector) {
    Eq& queue = event_queues_.at(vector);
    for (;; ++queue.consumed) {
        const Event& event = queue.ring[queue.consumed % queue.ring.size()];
        if (event[Event::owner_at] != (queue.consumed >> Eq::log_size & 1)) break;
        deliver(event);
    }
    arm(queue);
}

void Driver::deliver(const Event& event) {
    if (event.type() == Event::port_change) {
        for (const Context* context : contexts_) context->announce_link(event);
        return;
    }
    const bool error = event.type() == Event::cq_error;
    const auto found = completion_queues.find(load32(&event[error ? Event::data_at : Event::completed_cq_at]));
    if (found == completion_queues.end()) return;
    CqResource& cq = *found->second;
    ++(error ? cq.error_events : cq.completion_events);
    for (const Subscriber& subscriber : cq.subscribers) {
        if (subscriber.errors == error) subscriber.tell(event);
    }
}

void Driver::follow_interface() {
    const std::lock_guard lock{function.port.interface_mutex};
    const InterfaceState& interface = function.port.interface;
    interface_changes_ = function.port.interface_changes;
    auto change = new_command<ModifyNicVport>(Op::modify_nic_vport_context);
    change.set(ModifyNicVport::sets_mtu, true);
    change.set(ModifyNicVport::sets_promisc, true);
    const auto context = change.at(ModifyNicVport::context);
    context.set(NicVport::mtu, function.port.longest_frame() + fcs_length);
    context.set(NicVport::promisc_mc, interface.all_multicast);
    context.set(NicVport::promisc_all, interface.promiscuous);
    ask(change);
    std::vector<Mac> unicast{interface.mac}, multicast;
    for (const Mac& address : interface.further_addresses())
        (is_multicast(address) ? multicast : unicast).push_back(address);
    set_addresses(*this, ListType::unicast, unicast);
    set_addresses(*this, ListType::multicast, multicast);
}

// All processes share the kernel's counter set, so its sum is kept on the board.
void Driver::collect_drops() {
    auto query = new_command<prm::QueryQueueCounter>(Op::query_q_counter);
    query.set(prm::QueryQueueCounter::counter_set_id, queue_counter());
    query.set(prm::QueryQueueCounter::clear, true);
    function.port.counters.kernel_out_of_buffer.add(
        ask<prm::QueriedQueueCounter>(query).get(prm::QueriedQueueCounter::out_of_buffer));
}

void Driver::keep_up() {
    if (!uar_ || is_gone) return;
    if (interface_changes_ != std::uint64_t{function.port.interface_changes}) follow_interface();
    const std::uint64_t drops = function.port.dropped(Drop::out_of_buffer);
    if (std::exchange(drops_seen_, drops) != drops) collect_drops();
    if (!board().removed) return;
    function.flush_completions();
    function.reset();
    is_gone = true;
    for (Context* context : contexts_) context->announce_removal();
}

void CqResource::subscribe(Subscriber subscriber) {
    subscribers.push_back(std::move(subscriber));
    driver.completion_queues[number] = this;
    driver.function.watch_arming(number);
}

}  // namespace simcard
