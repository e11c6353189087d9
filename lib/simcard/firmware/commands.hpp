// The firmware's command interface, as DevX exposes it.
#pragma once

#include "engine/function.hpp"

namespace simcard {

struct Command {
    Owner owner;
    Bytes in;
    std::span<std::uint8_t> out;
    bool may_send_raw = true;

    prm::Opcode opcode() const { return static_cast<prm::Opcode>(load16(in.data())); }

    template <typename Layout>
    prm::ConstView<Layout> input(std::size_t extra = 0) const {
        firmware_requires(in.size() >= Layout::size + extra, prm::Status::bad_input_length,
                          "the command has {} bytes and needs {}", in.size(), Layout::size + extra);
        return prm::ConstView<Layout>{in};
    }
    template <typename Layout>
    prm::View<Layout> output(std::size_t size = Layout::size) const {
        firmware_requires(out.size() >= size, prm::Status::bad_output_length,
                          "the reply has room for {} bytes and needs {}", out.size(), size);
        return prm::View<Layout>{out};
    }
    template <typename T>
    std::shared_ptr<T> find(std::uint32_t number) const {
        return owner.function.find<T>(owner.uid, number);
    }
};

/// Each fills in the reply, or throws a Refusal.
void run_general_command(const Command& command);
std::shared_ptr<Object> create_object(const Command& command);
void modify_object(const Command& command, Object& object);
void query_object(const Command& command, Object& object);

[[noreturn]] void refuse_opcode(const Command& command);
bool offers(prm::TimestampFormat format);
/// Whether a queue that asks for `format` gets the real-time clock. Refuses a format that the card lacks.
bool uses_real_time(prm::TimestampFormat format);
/// For create_object() and modify_object().
void set_hash(Tir& tir, prm::ConstView<prm::TirContext> context);
void set_queues(Rqt& table, const Command& command);
std::shared_ptr<Mkey> create_mkey(const Command& command);

/// The event queue of completion vector 0. The others follow it.
inline constexpr std::uint32_t first_event_queue = 7;
inline constexpr auto opcode_nop = static_cast<prm::Opcode>(0x80d), opcode_alloc_pd = static_cast<prm::Opcode>(0x800);

}  // namespace simcard
