// The firmware's one entry, through which either kernel makes, changes and destroys everything.
#pragma once

#include "engine/switch.hpp"
#include "firmware/layouts.hpp"

namespace simcard {

/// `in` and `out` have 16 bytes or more, and `out` is zeroed. A Refusal is written to it, and thrown.
void execute(Function& function, Bytes in, std::span<std::uint8_t> out);

/// Counts an occasion for a command or registration fault. If it strikes, that is a Refusal as from execute().
void suffer(Fault fault, const Port& port, std::span<std::uint8_t> out);

inline Op opcode_of(Bytes command) { return static_cast<Op>(load16(command.data())); }
/// Linux's name for it.
std::string name_of(Op opcode);

/// What undoes a command that makes something.
struct Undoing {
    Kind kind;
    std::uint32_t number;
    std::vector<std::uint8_t> command;
};
/// Nothing for a command that makes nothing.
std::optional<Undoing> undoing_of(Bytes in, Bytes out);
bool destroys(Op opcode);

}  // namespace simcard
