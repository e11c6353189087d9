#include "engine/object.hpp"

#include "engine/function.hpp"

namespace simcard {

std::uint32_t syndrome_for(std::string_view rule) {
    std::uint32_t digest = 0;
    for (const char letter : rule) digest = digest * 31 + static_cast<std::uint8_t>(letter);
    return (digest & 0x7fffff) | 0x100000;
}

void report_violation(const Port& port, std::string_view explanation) {
    const std::string text = format("port {}: {}", port.index, explanation);
    if (board().violations.add(text)) logger.error("violation: {}", text);
}

void note_refusal(const Port& port, std::string_view explanation) {
    board().refusals.add(format("port {}: {}", port.index, explanation));
}

Object::Object(Owner owner, Kind object_kind)
    : function{owner.function}, kind{object_kind}, uid{owner.uid}, number{function.enrol(*this)} {}

Object::~Object() { function.forget(*this); }

std::string Object::name() const { return format("{} {:#x}", name_of(kind), number); }

Port& Object::port() const { return function.port; }

}  // namespace simcard
