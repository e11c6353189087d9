#include "pci/command_queue.hpp"

#include <algorithm>

#include "firmware/trace.hpp"

namespace simcard::command_queue {
namespace {

// In a slot. The first 16 bytes of the command and of the reply lie there too.
constexpr unsigned in_length_at = 4, in_mailbox_at = 8, in_at = 16, out_at = 32, out_mailbox_at = 48,
                   out_length_at = 56, owner_at = 63, head = 16;
constexpr unsigned mailbox_data = 512, mailbox_next_at = 560, mailbox_size = 576;
constexpr std::uint32_t longest_command = 1 << 26;
constexpr std::uint8_t bad_pointer = 4 << 1;

/// Calls `visit` with each piece of a message that lies in mailboxes, and with its place. False if one is missing.
template <typename Visit>
bool for_mailboxes(Bus& bus, std::uint64_t address, std::size_t length, Visit visit) {
    for (std::size_t done = head; done < length; done += mailbox_data) {
        std::uint8_t* const mailbox = bus.memory(address, mailbox_size);
        if (mailbox == nullptr) return false;
        visit(mailbox, done, std::min<std::size_t>(mailbox_data, length - done));
        address = load64(mailbox + mailbox_next_at);
    }
    return true;
}

void answer(Function& function, Bytes in, std::span<std::uint8_t> out) {
    const Op opcode = opcode_of(in);
    const bool for_program = load16(&in[2]) % Function::shared_uid != 0;
    Trace trace{function.port, "vport", function.vport_number};
    trace.command(in);
    try {
        // As under the simulated kernel, a doorbell page is never refused.
        if (for_program && !destroys(opcode) && opcode != Op::alloc_uar)
            suffer(opcode == Op::create_umem ? Fault::registration : Fault::command, function.port, out);
        execute(function, in, out);
        if (const auto made = undoing_of(in, out)) trace.created(made->number);
        trace.finish(nullptr);
    } catch (const Refusal& refusal) {
        trace.finish(&refusal);
        note_refusal(function.port, format("{}: {}", trace.request(), refusal.reason));
    }
}

/// Returns the slot's status.
std::uint8_t serve(Function& function, std::uint8_t* slot) {
    std::vector<std::uint8_t> in(std::clamp(load32(slot + in_length_at), head, longest_command));
    std::vector<std::uint8_t> out(std::clamp(load32(slot + out_length_at), head, longest_command));
    std::memcpy(in.data(), slot + in_at, head);
    const auto fetch = [&](const std::uint8_t* from, std::size_t at, std::size_t count) {
        std::memcpy(&in[at], from, count);
    };
    const auto store = [&](std::uint8_t* to, std::size_t at, std::size_t count) { std::memcpy(to, &out[at], count); };
    if (!for_mailboxes(function.bus, load64(slot + in_mailbox_at), in.size(), fetch)) return bad_pointer;
    answer(function, in, out);
    std::memcpy(slot + out_at, out.data(), head);
    return for_mailboxes(function.bus, load64(slot + out_mailbox_at), out.size(), store) ? 0 : bad_pointer;
}

}  // namespace

void ring(Function& function, std::uint64_t page, std::uint32_t slots) {
    for (unsigned index = 0; index < 1U << log_slots; ++index) {
        if ((slots >> index & 1) == 0) continue;
        std::uint8_t* const slot = function.bus.memory(page + (index << log_slot_size), 1U << log_slot_size);
        if (slot == nullptr) return report_violation(function.port, "the command queue lies outside memory");
        // The command that makes the EQ for commands is still polled for.
        const bool has_event = std::ranges::any_of(function.event_queues,
                                                   [](const EventQueue* eq) { return eq->spec.types[Event::command]; });
        __atomic_store_n(slot + owner_at, serve(function, slot), __ATOMIC_RELEASE);
        if (has_event) function.raise(Event::of(Event::command, 1U << index));
    }
}

}  // namespace simcard::command_queue
