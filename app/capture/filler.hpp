// Puts each payload at the place in the file that its number names, and lists the places that stay empty.
#pragma once

#include <deque>
#include <map>

#include "options.hpp"
#include "sequence.hpp"

namespace millrace::capture {

struct FillCounts {
    std::uint64_t placed = 0;
    /// Places that hold zeros.
    std::uint64_t empty = 0;
    /// Repeated, stray, or before the file's first number or past its last.
    std::uint64_t left_out = 0;
    /// With --count: the last place has had its turn.
    bool reached_end = false;
};

class Filler {
public:
    using Bytes = std::span<const std::byte>;

    Filler(const Options& options, app::Output& file);

    void begin();
    /// Before its number is followed. The bytes must stay until write().
    void add(Bytes payload) { undecided_.push_back({payload}); }
    void judge(const Verdict& verdict);
    void write();
    /// After the last write().
    void finish();

    const FillCounts& counts() const noexcept { return counts_; }

private:
    struct Payload {
        Bytes bytes;
        /// Of one that has had to wait.
        std::vector<std::byte> copy{};
        Verdict verdict{};
    };
    struct Gap {
        std::uint64_t end, first_number;
    };
    /// Where the present run of numbers starts.
    struct Origin {
        std::uint64_t place, position, number;
    };

    void write_run(std::span<Payload> run);
    Origin origin_for(const Verdict& lowest) const noexcept;
    std::uint64_t number_after(std::uint64_t number, std::uint64_t steps) const noexcept;
    void leave_empty_until(std::uint64_t place);
    void close_gap_at(std::uint64_t place);
    void list_gaps_before(std::uint64_t place);

    const Options& options_;
    app::Output& file_;
    app::Output list_;
    const std::uint64_t payload_bytes_, mask_;
    std::deque<Payload> undecided_;
    std::vector<Payload> decided_;
    std::optional<Origin> origin_;
    std::uint64_t end_ = 0;
    /// By their first place, while a late payload can still come for them.
    std::map<std::uint64_t, Gap> gaps_;
    FillCounts counts_;
};

}  // namespace millrace::capture
