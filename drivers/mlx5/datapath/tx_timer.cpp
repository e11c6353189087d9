#include "datapath/tx_timer.hpp"

#include "datapath/tx_survey.hpp"

namespace millrace::mlx5 {

namespace {

constexpr std::int64_t nanoseconds_per_second = 1'000'000'000;
// From the end of a wait to the completion of its packet, which must first be fetched across the bus.
constexpr std::int64_t tolerance_nanoseconds = 5000;
// As DPDK has it. The card can wait for half as long.
constexpr std::uint64_t seconds_compared = 8;
constexpr unsigned wait_segments = 3, longest_batch = 64;
// A wait, and the largest WQE.
constexpr unsigned room_for_any = prm::segments_per_block + 64;

std::uint64_t in_ticks(std::int64_t nanoseconds, const TxTimer::Setup& setup) noexcept {
    return nanoseconds * static_cast<std::int64_t>(setup.ticks_per_second) / nanoseconds_per_second;
}

constexpr std::uint64_t in_seconds_and_nanoseconds(std::uint64_t time) noexcept {
    return time / nanoseconds_per_second << 32 | time % nanoseconds_per_second;
}

}  // namespace

TxTimer::TxTimer(TxRing& ring, const Setup& setup, MistimedPackets& mistimed)
    : flags{setup.flags},
      ring_{ring},
      time_flag_{setup.flags & ~tx_flag::report_time},
      real_time_{setup.real_time},
      vector_{setup.vector},
      skew_{in_ticks(setup.skew_nanoseconds, setup)},
      tolerance_{in_ticks(tolerance_nanoseconds, setup)},
      mask_{(real_time_ ? seconds_compared << 32 : std::bit_ceil(seconds_compared * setup.ticks_per_second)) - 1},
      horizon_{real_time_ ? seconds_compared / 2 * nanoseconds_per_second : mask_ / 2},
      times_{setup.blocks},
      bursts_{setup.blocks},
      reports_due_{setup.blocks},
      reports_{setup.packets},
      mistimed_{mistimed} {}

[[gnu::always_inline]] inline void TxTimer::write_wait(std::byte* wqe, std::uint64_t time) const noexcept {
    time -= skew_;
    if (real_time_) time = in_seconds_and_nanoseconds(time);
    *reinterpret_cast<prm::WaitSegment*>(wqe + prm::segment_bytes) = {
        prm::WaitSegment::cyclic_smaller, {}, time, mask_};
}

// One completion for each burst tells how many of its packets had missed their time when the card came to it.
void TxTimer::watch_burst(std::uint16_t wqe_counter) noexcept {
    if (std::exchange(burst_is_watched_, true)) return;
    ring_.ask_for_completion();
    bursts_.push({wqe_counter, 0});
}

// A wait and a send of one pointer for each, a block apiece. The survey has left the pointers side by side at the
// ring's head, so the last pair is written first.
template <bool RealTime>
MILLRACE_VECTOR_INLINE void TxTimer::write_pairs(std::span<const std::uint64_t> times,
                                                 std::uint8_t checksums) noexcept {
    using Segment [[gnu::vector_size(16), gnu::may_alias]] = std::uint64_t;
    using Start [[gnu::vector_size(32), gnu::may_alias]] = std::uint64_t;  // two segments
    constexpr std::uint64_t next_index = 1 << 16;                          // the low byte of a control segment's
    std::byte* const first = ring_.head();
    const std::ptrdiff_t last = std::ssize(times) - 1;
    write_ethernet(first, checksums);
    ring_.write_control(first, ring_.head_counter() + 2 * last + 1, prm::SendOpcode::send, header_segments + 1);
    Start send = *reinterpret_cast<Start*>(first);
    *reinterpret_cast<Segment*>(first + prm::segment_bytes) = Segment{be32{prm::WaitSegment::cyclic_smaller}.raw()};
    ring_.write_control(first, ring_.head_counter() + 2 * last, prm::SendOpcode::wait_on_time, wait_segments);
    Start wait = *reinterpret_cast<Start*>(first);
    const be64 mask = mask_;
    const std::uint64_t skew = skew_;
    const Segment* const pointers = reinterpret_cast<Segment*>(first) + header_segments;
#pragma GCC unroll 4
    for (std::ptrdiff_t i = last; i >= 0; --i) {
        std::byte* const wqe = first + i * 2 * prm::block_bytes;
        *reinterpret_cast<Segment*>(wqe + prm::block_bytes + sizeof send) = pointers[i];
        *reinterpret_cast<Start*>(wqe + prm::block_bytes) = send;
        *reinterpret_cast<Start*>(wqe) = wait;
        auto& until = *reinterpret_cast<prm::WaitSegment*>(wqe + prm::segment_bytes);
        until.value = RealTime ? in_seconds_and_nanoseconds(times[i] - skew) : times[i] - skew;
        until.mask = mask;
        send -= Start{2 * next_index};
        wait -= Start{2 * next_index};
    }
}

// The leading packets that are timed, and need only a pointer. Their indexes may differ in the low byte alone.
MILLRACE_VECTOR unsigned TxTimer::write_alike(std::span<Mbuf* const> packets) noexcept {
    const std::uint32_t place = times_.head & times_.mask;
    const std::size_t most = std::min<std::size_t>({packets.size(), longest_batch, times_.mask + 1 - place,
                                                    ring_.free_segments_before_end() / (2 * prm::segments_per_block),
                                                    (256U - ring_.head_counter() % 256) / 2});
    const std::uint64_t heeded = flags, wanted = time_flag_;
    std::uint64_t *const times = &times_.items[place], last = times_.back(), disorders = 0;
    std::size_t count = 0;
#pragma GCC unroll 4
    for (; count < most; ++count) {
        if ((packets[count]->ol_flags & heeded) != wanted) break;
        const std::uint64_t time = times[count] = detail::timestamp_of(*packets[count]);
        disorders += time < std::exchange(last, time) ? 1 : 0;
    }
    simd::Batch batch;
    if (count == 0 || ring_.rules.must_inline != 0 ||
        !simd::Survey<true, true>{ring_, packets.first(count)}.run(batch) || !simd::fits_the_link(ring_, batch) ||
        (batch.asked & needs_own_wqe) != 0) {
        return 0;
    }
    real_time_ ? write_pairs<true>({times, count}, checksums_for(batch.asked))
               : write_pairs<false>({times, count}, checksums_for(batch.asked));
    times_.head += count;
    if (disorders != 0) rising_from_ = times_.head;
    ring_.hold(packets.data(), 1, batch.plain_pool);
    ring_.commit_numbered(2);
    watch_burst(ring_.head_counter() - 1);
    if (count > 1) {
        ring_.hold(packets.data() + 1, count - 1, batch.plain_pool);
        ring_.commit_numbered(2 * (count - 1));
    }
    ring_.count_sent(count, batch.bytes);
    return count;
}

// Any packet with one of the flags. False if there is no room for it yet.
bool TxTimer::write_one(Mbuf* packet) noexcept {
    if (ring_.free_segments() < room_for_any) return false;
    const bool waits = (packet->ol_flags & time_flag_) != 0,
               reports = (packet->ol_flags & flags & tx_flag::report_time) != 0;
    const std::uint64_t time = waits ? detail::timestamp_of(*packet) : 0;
    if (waits && !refusal_of(ring_, *packet)) {
        write_wait(ring_.head(), time);
        ring_.commit(prm::SendOpcode::wait_on_time, wait_segments);
    }
    const std::uint16_t wqe_counter = ring_.head_counter();
    const std::uint64_t number = reports ? next_report_++ : 0;
    write_packets(ring_, &packet, 1);
    if (ring_.head_counter() == wqe_counter) return true;  // it was dropped
    if (waits) {
        if (time < times_.back()) rising_from_ = times_.head;
        times_.push(time);
        watch_burst(wqe_counter);
    }
    if (reports) {
        ring_.ask_for_completion();
        reports_due_.push({wqe_counter, number});
    }
    return true;
}

unsigned TxTimer::send(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& timer = *static_cast<TxTimer*>(slot.state);
    TxRing& ring = timer.ring_;
    if (!timer.reclaim()) return 0;
    const auto has_flag = [flags = timer.flags](const Mbuf* packet) { return (packet->ol_flags & flags) != 0; };
    std::span<Mbuf*> rest{packets, std::min(count, ring.free_places())};
    for (unsigned taken = 1; taken != 0 && !rest.empty(); rest = rest.subspan(taken)) {
        if (const unsigned untimed = std::ranges::find_if(rest, has_flag) - rest.begin(); untimed != 0) {
            taken = (timer.vector_ ? write_varied : write_packets)(ring, rest.data(), untimed);
        } else {
            taken = timer.vector_ ? timer.write_alike(rest) : 0;
            if (taken == 0) taken = timer.write_one(rest[0]) ? 1 : 0;
        }
    }
    if (std::exchange(timer.burst_is_watched_, false)) timer.bursts_.back().value = timer.times_.head;
    ring.ring();
    return rest.data() - packets;
}

// A packet is late too if an earlier one of its burst waits past its time.
void TxTimer::judge(std::uint64_t reached, std::uint32_t times_end) noexcept {
    const std::uint64_t* const times = times_.items.data();
    std::uint64_t late = 0, early = 0;
    std::uint32_t next = times_.tail;
    const std::uint64_t last = times[(times_end - 1) & times_.mask];
    if (static_cast<std::int32_t>(next - rising_from_) >= 0 && last <= reached + horizon_) [[likely]] {
        for (std::uint32_t beyond = times_end - next; late != beyond;) {  // the late ones come first
            const std::uint32_t middle = (late + beyond) / 2;
            if (times[(next + middle) & times_.mask] + tolerance_ < reached) {
                late = middle + 1;
            } else {
                beyond = middle;
            }
        }
        next = rising_from_ = times_end;
    }
    for (; next != times_end; ++next) {
        const std::uint64_t time = times[next & times_.mask];
        if (time > reached + horizon_) [[unlikely]] {
            ++early;
            continue;
        }
        late += time + tolerance_ < reached ? 1 : 0;
        reached = std::max(reached, time);
    }
    times_.tail = times_end;
    if (late != 0) mistimed_.late.fetch_add(late, std::memory_order_relaxed);
    if (early != 0) mistimed_.early.fetch_add(early, std::memory_order_relaxed);
}

void TxTimer::observe(const prm::Cqe& cqe) noexcept {
    const std::uint64_t ticks = real_time_ ? prm::real_time_nanoseconds(cqe.timestamp) : std::uint64_t{cqe.timestamp};
    if (!bursts_.empty() && bursts_.front().wqe_counter == cqe.wqe_counter) judge(ticks, bursts_.pop().value);
    if (reports_due_.empty() || reports_due_.front().wqe_counter != cqe.wqe_counter) return;
    if (reports_.head - reports_.tail > reports_.mask) reports_.pop();
    reports_.push({reports_due_.pop().value, ticks});
}

bool TxTimer::reclaim() noexcept {
    return ring_.reclaim([this](const prm::Cqe& cqe) { observe(cqe); });
}

unsigned TxTimer::take_send_times(std::span<SendTime> times) noexcept {
    reclaim();
    unsigned count = 0;
    while (count < times.size() && !reports_.empty()) times[count++] = reports_.pop();
    return count;
}

void TxTimer::forget() noexcept {
    times_.tail = times_.head;
    bursts_.tail = bursts_.head;
    reports_due_.tail = reports_due_.head;
}

}  // namespace millrace::mlx5
