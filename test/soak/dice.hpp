// Seeded choices that are the same with every standard library.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace soak {

constexpr std::uint64_t scrambled(std::uint64_t value) noexcept {
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
    return value ^ value >> 29;
}

class Dice {
public:
    explicit Dice(std::uint64_t seed) noexcept : state_{scrambled(seed)} {}

    unsigned below(std::uint64_t bound) noexcept {
        state_ = state_ * 6364136223846793005U + 1442695040888963407U;
        return (state_ >> 32) * bound >> 32;
    }
    unsigned between(unsigned least, unsigned most) noexcept { return least + below(most - least + 1); }
    bool one_in(unsigned odds) noexcept { return below(odds) == 0; }

    template <typename T>
    T pick(std::initializer_list<T> choices) noexcept {
        return choices.begin()[below(choices.size())];
    }

private:
    std::uint64_t state_;
};

}  // namespace soak
