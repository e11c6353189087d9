// Follows one sender's numbers. They may wrap, come late, come twice, or begin again.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

namespace millrace::capture {

struct SequenceCounts {
    std::uint64_t gaps = 0;      // runs of missing numbers
    std::uint64_t missing = 0;   // passed over, and not seen since
    std::uint64_t late = 0;      // came after a later one
    std::uint64_t repeated = 0;  // had come before
    std::uint64_t restarts = 0;
    std::uint64_t stray = 0;  // far from the numbers before and after it

    SequenceCounts& operator+=(const SequenceCounts& other) noexcept;
    bool operator==(const SequenceCounts&) const = default;
};

/// What a number turned out to be.
struct Verdict {
    enum class Kind : std::uint8_t { first_of_a_run, placed, repeated, stray };

    Kind kind;
    std::uint64_t number;
    /// Counts steps within its run, from anywhere, and does not wrap.
    std::uint64_t position = 0;
};
/// Gets one for each number, in their order, and some only after later numbers have come.
using VerdictSink = std::function<void(const Verdict&)>;

class Sequence {
public:
    /// How many steps back it remembers what came. A short counter gets a quarter of its range.
    static constexpr std::uint64_t longest_window = 65536;

    Sequence(unsigned bytes, std::uint64_t step, const VerdictSink& sink);

    void follow(std::uint64_t number);
    /// Decides about the last numbers, which none will follow.
    void finish();

    const SequenceCounts& counts() const noexcept { return counts_; }
    /// The greatest common divisor of all rises, in steps; 0 before the second.
    std::uint64_t common_rise() const noexcept { return rises_ < 2 ? 0 : common_rise_; }

private:
    /// Where a number lies from the newest.
    enum class Place : std::uint8_t {
        near,       // within the window
        at_start,   // also that, but no later than the run's first number
        far_ahead,  // after a long gap, if the next numbers agree
        elsewhere,  // could not be of this run
    };

    /// The shorter way round.
    std::int64_t difference(std::uint64_t from, std::uint64_t to) const noexcept;
    std::uint64_t distance(std::uint64_t from, std::uint64_t to) const noexcept;
    Place place_of(std::uint64_t number) const noexcept;
    void begin_run(std::uint64_t number);
    void take(std::uint64_t number);
    void advance(std::uint64_t steps) noexcept;
    void look_back(std::uint64_t position) noexcept;
    void believe_doubtful();
    void dismiss_doubtful();
    void tell(const Verdict& verdict) const {
        if (sink_) sink_(verdict);
    }
    bool seen(std::uint64_t position) const noexcept;
    void mark(std::uint64_t position) noexcept;

    const VerdictSink& sink_;
    std::uint64_t mask_, step_, window_;
    bool begun_ = false;
    std::uint64_t newest_ = 0;
    // Positions count steps and do not wrap.
    std::uint64_t first_position_ = 0, newest_position_ = 0;
    std::array<std::uint64_t, longest_window / 64 + 2> seen_{};  // a ring of bits, by position
    /// The latest numbers, while they may be either the start of another run or oddities within this one.
    std::vector<std::uint64_t> doubtful_;
    std::uint64_t common_rise_ = 0, rises_ = 0;
    SequenceCounts counts_;
};

}  // namespace millrace::capture
