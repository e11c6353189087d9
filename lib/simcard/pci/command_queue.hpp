// The page of slots in which a driver leaves firmware commands, and the mailboxes that hold the longer ones.
#pragma once

#include "engine/function.hpp"

namespace simcard::command_queue {

inline constexpr unsigned log_slots = 5, log_slot_size = 6;

/// Executes the commands whose bits are set. Faults strike only those of programs.
void ring(Function& function, std::uint64_t page, std::uint32_t slots);

}  // namespace simcard::command_queue
