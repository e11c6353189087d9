// Sets of frames, in the card's terms of mask and value.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "prm/match.hpp"

namespace millrace::mlx5 {

struct Match {
    using Bytes = std::array<std::uint8_t, prm::MatchParameters::size>;
    template <typename Layout>
    using Section = prm::Nested<prm::MatchParameters, Layout>;

    /// Narrows the set to where `field` is `wanted` in `bits`. False, with no change, if nothing would be left.
    template <typename Layout, typename T>
    bool require(Section<Layout> section, prm::Field<Layout, T> field, std::uint32_t wanted, std::uint32_t bits = ~0U) {
        Match part;
        view(part.mask).at(section).set(field, static_cast<T>(bits & field.max()));
        view(part.value).at(section).set(field, static_cast<T>(wanted & bits));
        return narrow(part);
    }

    template <typename Layout>
    bool require(Section<Layout> section, prm::Bytes<Layout> field, std::span<const std::uint8_t> wanted,
                 std::span<const std::uint8_t> bits) {
        Match part;
        for (std::size_t i = 0; i < field.count; ++i) {
            view(part.mask).at(section).at(field)[i] = bits[i];
            view(part.value).at(section).at(field)[i] = wanted[i] & bits[i];
        }
        return narrow(part);
    }

    /// Whether any bit of `field` matters.
    template <typename Layout, typename T>
    bool names(Section<Layout> section, prm::Field<Layout, T> field) const {
        return prm::ConstView<prm::MatchParameters>{mask}.at(section).get(field) != T{};
    }

    /// The field's value, if all its bits matter.
    template <typename Layout>
    std::optional<std::uint32_t> exactly(Section<Layout> section, prm::Field<Layout> field) const {
        if (prm::ConstView<prm::MatchParameters>{mask}.at(section).get(field) != field.max()) return std::nullopt;
        return prm::ConstView<prm::MatchParameters>{value}.at(section).get(field);
    }

    bool narrow(const Match& other) noexcept;
    bool overlaps(const Match& other) const noexcept;
    /// The kernel puts a rule for multicast MAC addresses behind all others, whatever its priority.
    bool is_multicast() const noexcept;

    auto operator<=>(const Match&) const = default;  // NOLINT(modernize-use-nullptr): the 0 is the compiler's own

    unsigned rank = 0;  // 0 is first
    Bytes mask{};
    Bytes value{};

private:
    static prm::View<prm::MatchParameters> view(Bytes& bytes) { return prm::View<prm::MatchParameters>{bytes}; }
};

/// A Match in a tenth of the room, to keep one for each of many rules.
struct PackedMatch {
    explicit PackedMatch(const Match& match);

    Match unpack() const noexcept;
    auto operator<=>(const PackedMatch&) const = default;  // NOLINT(modernize-use-nullptr)

    unsigned rank;
    std::u32string bytes;  // for each that matters: its place, mask and value
};

/// A bit for each section that a mask uses.
std::uint8_t sections_in(const Match::Bytes& mask) noexcept;

/// Takes `hole` out of `pieces`, which stay disjoint. A multicast hole makes no piece multicast that was not.
void subtract(std::vector<Match>& pieces, const Match& hole);

/// Halves each piece that the kernel would treat as multicast for its IP address alone.
void disguise_multicast_prefixes(std::vector<Match>& pieces);

}  // namespace millrace::mlx5
