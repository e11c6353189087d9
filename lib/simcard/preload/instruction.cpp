#include "preload/instruction.hpp"

#include <ucontext.h>

#include <algorithm>
#include <cstring>

namespace simcard {

#if defined(__x86_64__)

namespace {

mcontext_t& machine(void* context) { return static_cast<ucontext_t*>(context)->uc_mcontext; }

greg_t& general_register(void* context, unsigned number) {
    constexpr int in_encoding_order[]{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                      REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    return machine(context).gregs[in_encoding_order[number]];
}

/// Of the ModRM byte, and the SIB byte and displacement that it calls for.
unsigned address_length(const std::uint8_t* modrm) {
    const unsigned mode = *modrm >> 6, base = *modrm & 7;
    const bool has_sib = base == 4, no_base = mode == 0 && (has_sib ? modrm[1] & 7 : base) == 5;
    return 1 + (has_sib ? 1 : 0) + (mode == 1 ? 1 : mode == 2 || no_base ? 4 : 0);
}

}  // namespace

const std::uint8_t* FaultingMove::read_prefixes(const std::uint8_t* code, Prefixes& prefixes) {
    for (; *code == 0x66 || *code == 0xf2 || *code == 0xf3; ++code) {
        prefixes.operand_size |= *code == 0x66;
        if (*code != 0x66) prefixes.repeat = *code;
    }
    if (*code == 0xc4 || *code == 0xc5) {  // VEX, in three bytes or two
        const bool long_form = *code == 0xc4;
        const std::uint8_t last = code[long_form ? 2 : 1];
        prefixes.high_register = (code[1] & 0x80) == 0;
        prefixes.map = long_form ? code[1] & 0x1f : 1;
        prefixes.wide = long_form && (last & 0x80) != 0;
        prefixes.operand_size = (last & 3) == 1;
        prefixes.repeat = (last & 3) == 2 ? 0xf3 : (last & 3) == 3 ? 0xf2 : 0;
        return code + (long_form ? 3 : 2);
    }
    if ((*code & 0xf0) == 0x40) {  // REX
        prefixes.wide = (*code & 8) != 0;
        prefixes.high_register = (*code++ & 4) != 0;
    }
    if (*code != 0x0f) return code;
    prefixes.map = code[1] == 0x38 ? 2 : code[1] == 0x3a ? 3 : 1;
    return code + (prefixes.map == 1 ? 1 : 2);
}

void FaultingMove::classify(std::uint8_t opcode, const Prefixes& prefixes) {
    const unsigned general_size = prefixes.wide ? 8 : prefixes.operand_size ? 2 : 4;
    const auto vector = [this](unsigned size) {
        operand_ = Operand::vector;
        size_ = size;
    };
    switch (prefixes.map << 8 | opcode) {
        case 0x089:  // mov
        case 0x08b:
        case 0x1c3:  // movnti
        case 0x2f0:  // movbe
        case 0x2f1:
            size_ = general_size;
            store_ = opcode != 0x8b && opcode != 0xf0;
            swapped_ = prefixes.map == 2;
            break;
        case 0x0c7:  // mov of a constant
            operand_ = Operand::immediate;
            size_ = prefixes.operand_size ? 0 : general_size;
            break;
        case 0x111:
            return vector(prefixes.repeat == 0xf3 ? 4 : prefixes.repeat == 0xf2 ? 8 : 16);  // movss, movsd, movups
        case 0x316: return vector(prefixes.wide ? 8 : 4);                                   // pextrd, pextrq
        case 0x117:                                                                         // movhps
        case 0x113:                                                                         // movlps
        case 0x1d6: return vector(8);                                                       // movq
        case 0x17e: return vector(!prefixes.operand_size ? 0 : prefixes.wide ? 8 : 4);      // movd
        case 0x129:                                                                         // movaps
        case 0x12b:                                                                         // movntps
        case 0x17f:                                                                         // movdqa, movdqu
        case 0x1e7: return vector(prefixes.operand_size || prefixes.repeat != 0 || opcode < 0x7f ? 16 : 0);
        default: break;
    }
}

FaultingMove::FaultingMove(void* machine_context) : context_{machine_context} {
    const auto* start = reinterpret_cast<const std::uint8_t*>(machine(context_).gregs[REG_RIP]);
    Prefixes prefixes;
    const std::uint8_t* opcode = read_prefixes(start, prefixes);
    classify(*opcode, prefixes);
    if (!is_known()) return;
    register_ = (opcode[1] >> 3 & 7) + (prefixes.high_register ? 8 : 0);
    length_ = opcode + 1 - start + address_length(opcode + 1);
    std::int64_t number = general_register(context_, register_);
    if (operand_ == Operand::immediate) {
        std::int32_t constant = 0;
        std::memcpy(&constant, start + length_, sizeof constant);
        number = constant;
        length_ += sizeof constant;
    }
    std::memcpy(value_.data(), &number, sizeof number);
    if (operand_ != Operand::vector) return;
    const unsigned lane = prefixes.map == 3 ? start[length_++] : *opcode == 0x17 ? 1 : 0;
    const auto* vector = reinterpret_cast<const std::uint8_t*>(&machine(context_).fpregs->_xmm[register_]);
    std::memcpy(value_.data(), vector + lane * size_ % value_.size(), size_);
}

std::span<const std::uint8_t> FaultingMove::finish_store() {
    machine(context_).gregs[REG_RIP] += length_;
    if (swapped_) std::reverse(value_.begin(), value_.begin() + size_);
    return {value_.data(), size_};
}

void FaultingMove::finish_load(std::span<const std::uint8_t> memory) {
    machine(context_).gregs[REG_RIP] += length_;
    if (size_ >= 4) value_ = {};  // a 16-bit load keeps the rest of its register
    std::copy_n(memory.begin(), size_, value_.begin());
    if (swapped_) std::reverse(value_.begin(), value_.begin() + size_);
    std::memcpy(&general_register(context_, register_), value_.data(), sizeof(greg_t));
}

#else

// No page is trapped on other processors, so no move is ever looked at.
FaultingMove::FaultingMove(void* machine_context) : context_{machine_context} {}
std::span<const std::uint8_t> FaultingMove::finish_store() { return {}; }
void FaultingMove::finish_load(std::span<const std::uint8_t>) {}

#endif

}  // namespace simcard
