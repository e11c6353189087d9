// Finishes a load or store that faulted on a register page. The page stays closed, so no other thread can slip by.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace simcard {

#if defined(__x86_64__)
inline constexpr bool can_emulate_instructions = true;
#else
inline constexpr bool can_emulate_instructions = false;
#endif

/// Knows the moves that compilers make of a volatile access or a short copy.
class FaultingMove {
public:
    /// `machine_context` is the third argument of a signal handler.
    explicit FaultingMove(void* machine_context);

    bool is_known() const { return size_ != 0; }
    bool is_store() const { return store_; }
    /// Both step over the instruction. A store of a wide vector gives its first 16 bytes.
    std::span<const std::uint8_t> finish_store();
    void finish_load(std::span<const std::uint8_t> memory);

private:
    enum class Operand : std::uint8_t { general, vector, immediate };
    struct Prefixes {
        bool wide = false, high_register = false, operand_size = false;
        std::uint8_t repeat = 0, map = 0;
    };
    const std::uint8_t* read_prefixes(const std::uint8_t* code, Prefixes& prefixes);
    void classify(std::uint8_t opcode, const Prefixes& prefixes);

    void* context_;
    Operand operand_ = Operand::general;
    bool store_ = true, swapped_ = false;
    unsigned size_ = 0, length_ = 0, register_ = 0;
    std::array<std::uint8_t, 16> value_{};
};

}  // namespace simcard
