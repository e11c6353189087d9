#include "pci/bridge.hpp"

#include <algorithm>

#include "engine/clock.hpp"

namespace simcard {
namespace {

// This one of the VMD's ids lets the MSI-X messages of its children through.
constexpr std::uint16_t intel = 0x8086, vmd = 0x28c0, raid_class = 0x0104;
// Its BARs: the configuration spaces of one bus; the window for their BARs; and one that Linux leaves to our bell.
constexpr unsigned spaces_bar = PCI_BASE_ADDRESS_0, window_bar = PCI_BASE_ADDRESS_2, bell_bar = PCI_BASE_ADDRESS_4;
constexpr std::uint32_t spaces_size = 256 * ConfigSpace::size, bell_bar_size = 1 << 20;
/// Under emulation.
constexpr unsigned guest_slowness = 5;

}  // namespace

Bridge::Bridge(std::span<std::uint8_t> guest_memory, by_hand::Mailbox& mailbox, Endpoint::Signal signal,
               std::function<void()> on_removal)
    : Bus{{.shows_doorbells = true,
           .uar_pages = Endpoint::bar_size / Endpoint::page_size,
           .virtual_functions = limits::virtual_functions,
           .slowness = guest_slowness}},
      config{intel, vmd, raid_class},
      guest_memory_{guest_memory},
      mailbox_{mailbox},
      signal_{std::move(signal)},
      on_removal_{std::move(on_removal)} {
    for (Switch& each : card.switches) {
        for (Function& function : each.functions) endpoints_.emplace_back(function, signal_);
    }
    config.define_bar(spaces_bar, spaces_size);
    config.define_bar(window_bar, std::bit_ceil(endpoints_.size() * Endpoint::bar_size));
    config.define_bar(bell_bar, bell_bar_size);
}

std::uint8_t* Bridge::memory(std::uint64_t address, std::size_t length) {
    const std::span part =
        address < high_memory_at ? guest_memory_.first(low_memory) : guest_memory_.subspan(low_memory);
    const std::uint64_t offset = address < high_memory_at ? address : address - high_memory_at;
    return offset < part.size() && length <= part.size() - offset ? &part[offset] : nullptr;
}

void Bridge::interrupt(Function& function, unsigned vector) {
    endpoint(function.port.index, function.vport_number).interrupt(vector);
}

void Bridge::after_round() {
    if (board().removed && on_removal_) std::exchange(on_removal_, nullptr)();
}

bool Bridge::may_receive(const Port& port) const {
    return is_ready && (!port.patient || card.switches[port.index].intake.leads_to_program());
}

Bridge::Place Bridge::decode(std::uint64_t address) {
    if (address - config.read(bell_bar) < Endpoint::page_size) return {Place::Type::bell};
    const std::uint64_t in_spaces = address - config.read(spaces_bar);
    for (Endpoint& each : endpoints_) {
        const unsigned vport = each.function.vport_number;
        const Endpoint& parent = endpoint(each.function.port.index, 0);
        if (vport > parent.enabled_virtual_functions()) continue;
        if (in_spaces / ConfigSpace::size == each.devfn())
            return {Place::Type::configuration, &each, static_cast<std::uint32_t>(in_spaces % ConfigSpace::size)};
        const std::uint64_t start = vport == 0 ? each.config.read(PCI_BASE_ADDRESS_0)
                                               : parent.virtual_functions_bar() + (vport - 1) * Endpoint::bar_size;
        if (address - start < Endpoint::bar_size)
            return {Place::Type::registers, &each, static_cast<std::uint32_t>(address - start)};
    }
    return {};
}

void Bridge::read(std::uint64_t address, std::span<std::uint8_t> into) {
    const auto [type, target, offset] = decode(address);
    std::ranges::fill(into, type == Place::Type::nothing ? 0xff : 0);
    if (type == Place::Type::registers) target->read_bar(offset, into);
    if (type == Place::Type::bell) answer_mailbox();
    if (type != Place::Type::configuration) return;
    const std::uint64_t value = target->config.read(offset, into.size());
    std::memcpy(into.data(), &value, into.size());
}

void Bridge::write(std::uint64_t address, Bytes value) {
    const auto [type, target, offset] = decode(address);
    if (type == Place::Type::registers) target->write_bar(offset, value);
    if (type != Place::Type::configuration) return;
    std::uint64_t word = 0;
    std::memcpy(&word, value.data(), value.size());
    target->write_config(offset, value.size(), word);
}

void Bridge::answer_mailbox() {
    using Call = by_hand::Mailbox::Call;
    const std::span data = std::span{mailbox_.data}.first(std::min<std::size_t>(mailbox_.length, max_frame));
    switch (mailbox_.call) {
        case Call::inject: mailbox_.result = by_hand::inject(mailbox_.port, data, mailbox_.count); return;
        case Call::sent: mailbox_.result = static_cast<std::int64_t>(by_hand::sent(mailbox_.port)); return;
        case Call::collect: mailbox_.result = by_hand::collect(mailbox_.port, data); return;
        case Call::fault: mailbox_.result = by_hand::add_fault(std::string{data.begin(), data.end()}); return;
        case Call::step:
            mailbox_.result = settings().manual ? 0 : -EINVAL;
            if (!settings().manual) return;
            std::int64_t nanoseconds = 0;
            std::memcpy(&nanoseconds, mailbox_.data.data(), sizeof nanoseconds);
            data.empty() ? card.step() : card.advance(nanoseconds);
            by_hand::wait_for_launcher();
    }
}

}  // namespace simcard
