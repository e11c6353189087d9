#include "filler.hpp"

#include <algorithm>

namespace millrace::capture {

namespace {

// A counter that is no further from 0 than this has started there, and its first packets are lost.
constexpr std::uint64_t most_lost_at_the_start = 1024;
// A longer gap becomes a hole in the file.
constexpr std::size_t most_zeros_written = 256 << 10;

app::Output open_list(const app::Output& file, bool overwrite) {
    if (!file.is_file())
        throw Error{ESPIPE, "--fill goes back in its output, so that must be a file", "give --out one"};
    return {file.path() + ".gaps", overwrite};
}

void write_text(app::Output& file, std::string_view text) {
    file.add(std::as_bytes(std::span{text}));
    file.write();
}

}  // namespace

Filler::Filler(const Options& options, app::Output& file)
    : options_{options},
      file_{file},
      list_{open_list(file, options.overwrite)},
      payload_bytes_{*options.payload_bytes},
      mask_{UINT64_MAX >> (64 - 8 * options.sequence->bytes)} {}

void Filler::begin() {
    list_.begin();
    write_text(list_, "# first number, last number, payloads, offset in bytes\n");
}

void Filler::judge(const Verdict& verdict) {
    Payload payload = std::move(undecided_.front());
    undecided_.pop_front();
    payload.verdict = verdict;
    if (verdict.kind == Verdict::Kind::repeated || verdict.kind == Verdict::Kind::stray) {
        ++counts_.left_out;
    } else {
        decided_.push_back(std::move(payload));
    }
}

std::uint64_t Filler::number_after(std::uint64_t number, std::uint64_t steps) const noexcept {
    return (number + steps * options_.sequence->step) & mask_;
}

// A run that begins again goes on at the end of the file.
Filler::Origin Filler::origin_for(const Verdict& lowest) const noexcept {
    const std::uint64_t step = options_.sequence->step,
                        ahead = (lowest.number - options_.first_number.value_or(0)) & mask_;
    std::uint64_t steps = ahead / step;
    if (!options_.first_number && steps > most_lost_at_the_start) steps = 0;
    if (options_.first_number && ahead > mask_ / 2) steps = -((mask_ - ahead) / step + 1);
    return {end_, lowest.position - steps, number_after(lowest.number, -steps)};
}

void Filler::leave_empty_until(std::uint64_t place) {
    static const std::vector<std::byte> zeros(most_zeros_written);
    if (place <= end_) return;
    gaps_[end_] = {place, number_after(origin_->number, end_ - origin_->place)};
    const std::uint64_t count = place - std::exchange(end_, place);
    counts_.empty += count;
    if (count <= zeros.size() / payload_bytes_) return file_.add(std::span{zeros}.first(count * payload_bytes_));
    file_.write();
    file_.skip(std::min(count, INT64_MAX / 2 / payload_bytes_) * payload_bytes_);
}

void Filler::close_gap_at(std::uint64_t place) {
    const auto gap = std::prev(gaps_.upper_bound(place));
    const auto [first, whole] = *gap;
    if (place + 1 < whole.end) gaps_[place + 1] = {whole.end, number_after(whole.first_number, place + 1 - first)};
    gap->second.end = place;
    if (first == place) gaps_.erase(gap);
    --counts_.empty;
}

// In order of place, so that the late ones come first and all others make one long write.
void Filler::write_run(std::span<Payload> run) {
    const bool begins = run.front().verdict.kind == Verdict::Kind::first_of_a_run;
    std::ranges::sort(run, {}, [](const Payload& each) { return each.verdict.position; });
    if (begins) origin_ = origin_for(run.front().verdict);
    std::uint64_t appended = 0;
    for (const Payload& payload : run) {
        const auto steps = static_cast<std::int64_t>(payload.verdict.position - origin_->position);
        const std::uint64_t place = origin_->place + steps;
        counts_.reached_end |= steps >= 0 && place + 1 >= options_.count;
        if (steps < 0 || place >= options_.count) {
            ++counts_.left_out;
        } else if (place < end_) {
            file_.write_at(place * payload_bytes_, payload.bytes);
            close_gap_at(place);
            ++counts_.placed;
        } else {
            leave_empty_until(place);
            file_.add(payload.bytes);
            ++end_;
            ++appended;
        }
    }
    if (counts_.reached_end) leave_empty_until(options_.count);
    file_.write();
    counts_.placed += appended;
}

void Filler::write() {
    const std::uint64_t size_before = file_.size();
    try {
        const auto begins_run = [](const Payload& each) { return each.verdict.kind == Verdict::Kind::first_of_a_run; };
        for (auto run = decided_.begin(); run != decided_.end();) {
            const auto end = std::find_if(run + 1, decided_.end(), begins_run);
            write_run({std::exchange(run, end), end});
        }
    } catch (const Error&) {
        file_.cut_to(size_before);
        throw;
    }
    decided_.clear();
    for (Payload& payload : undecided_) {
        if (payload.copy.empty()) payload.bytes = payload.copy = {payload.bytes.begin(), payload.bytes.end()};
    }
    list_gaps_before(end_ - std::min(end_, Sequence::longest_window + 1));
}

void Filler::list_gaps_before(std::uint64_t place) {
    std::string text;
    for (; !gaps_.empty() && gaps_.begin()->second.end <= place; gaps_.erase(gaps_.begin())) {
        const auto& [first, gap] = *gaps_.begin();
        text += format("{} {} {} {}\n", gap.first_number, number_after(gap.first_number, gap.end - first - 1),
                       gap.end - first, first * payload_bytes_);
    }
    write_text(list_, text);
}

void Filler::finish() {
    if (!origin_) origin_ = Origin{0, 0, options_.first_number.value_or(0)};
    if (options_.count != UINT64_MAX) leave_empty_until(options_.count);
    file_.write();
    list_gaps_before(UINT64_MAX);
    list_.finish();
}

}  // namespace millrace::capture
