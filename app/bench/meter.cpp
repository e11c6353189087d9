// Times a whole DPDK application that forwards from port 0 back to port 0. It is preloaded, under millrace-sim
// --manual. After each poll, with the timer stopped, the card sends what it was given and delivers the next burst.
#include <rte_ethdev.h>

#include "pages.hpp"
#include "race.hpp"

namespace millrace::bench {

namespace {

class Meter {
public:
    void after_poll(unsigned received) {
        ticks_ += read_timer() - resumed_;
        whole_ &= received == burst;
        card_.deliver(frame_, burst);
        if (++rounds_ == rounds_per_sample) end_sample();
        resumed_ = read_timer();
    }

private:
    static constexpr unsigned burst = 32, per_sample = rounds_per_sample * burst;

    // One counts only if all its frames went through, which they do not until the application has its rules.
    void end_sample() {
        const std::uint64_t sent = card_.sent() - std::exchange(sent_before_, card_.sent());
        if (whole_ && sent == per_sample) {
            best_ = std::min(best_, ticks_);
            if (++samples_ == samples_wanted_) finish();
        }
        ticks_ = rounds_ = 0;
        whole_ = true;
    }

    [[noreturn]] void finish() const {
        rte_eth_dev_info info{};
        print_result(std::uint64_t{samples_} * per_sample, static_cast<double>(best_ - timer_cost()) / per_sample, 0,
                     holds_huge_pages(1 << 24), rte_eth_dev_info_get(0, &info) == 0 ? info.driver_name : "");
        std::fflush(stdout);
        std::_Exit(0);
    }

    const Card card_{};
    const Frame frame_ = make_frame({});
    const char* const asked_ = std::getenv("MILLRACE_SAMPLES");
    const unsigned samples_wanted_ =
        detail::parse_number("MILLRACE_SAMPLES", asked_ != nullptr ? asked_ : "", 1, 10000);
    unsigned samples_ = 0, rounds_ = 0;
    bool whole_ = false;
    std::uint64_t ticks_ = 0, resumed_ = 0, sent_before_ = 0, best_ = UINT64_MAX;
};

std::uint16_t on_poll(std::uint16_t, std::uint16_t, rte_mbuf**, std::uint16_t count, std::uint16_t, void* meter) {
    static_cast<Meter*>(meter)->after_poll(count);
    return count;
}

}  // namespace

}  // namespace millrace::bench

int rte_eth_dev_start(uint16_t port) {
    using namespace millrace::bench;
    static Meter meter;
    static const bool metered = rte_eth_add_rx_callback(0, 0, on_poll, &meter) != nullptr;
    return metered ? reinterpret_cast<decltype(&rte_eth_dev_start)>(dlsym(RTLD_NEXT, __func__))(port) : -ENOTSUP;
}
