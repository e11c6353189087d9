// What a flow table entry can do to a frame.
#pragma once

#include <array>
#include <vector>

#include "packet/headers.hpp"

namespace simcard {

/// They go with a frame from table to table. A comes from the send descriptor, and B goes into the completion.
struct Registers {
    std::uint32_t a = 0, b = 0;
    std::array<std::uint32_t, 8> c{};
};

/// One step of a modify-header context, decoded here as a second opinion on the driver's layout.
struct Modification {
    enum Type : std::uint8_t { set = 1, add, copy };

    explicit Modification(const std::uint8_t* bytes);

    unsigned type, field, offset, length;
    std::uint32_t data;
    unsigned to_field, to_offset;  // of a copy
};

inline constexpr unsigned register_a = 0x49, register_b = 0x50, first_register_c = 0x51;
/// 0 for one that the card does not know.
unsigned width_of_field(unsigned field);
bool can_add_to_field(unsigned field);

/// A step that lacks its header leaves the frame as it is.
class Rewriter {
public:
    Rewriter(Bytes frame, const Registers& start, const Parser& parser)
        : bytes{frame.begin(), frame.end()}, registers{start}, parser_{parser} {}

    /// `ethernet` goes before an inner IP packet. Without it, the tunnel must carry a frame.
    void decapsulate(Bytes ethernet);
    void pop_tag();
    /// The checksums of IPv4, TCP and UDP are adjusted, so one that was wrong stays wrong.
    void modify(const Modification& step);
    void push_tag(std::uint32_t tag);
    /// Fills in the new headers' lengths, the IPv4 checksum, and a UDP source port that is 0.
    void encapsulate(Bytes header, bool in_place_of_ethernet);

    std::vector<std::uint8_t> bytes;
    Registers registers;

private:
    std::uint32_t* register_at(unsigned field);
    std::uint32_t read(unsigned field, const Layers& layers);
    void write(unsigned field, const Layers& layers, std::uint32_t value);
    void replace_front(std::size_t length, Bytes header);

    const Parser& parser_;
};

}  // namespace simcard
