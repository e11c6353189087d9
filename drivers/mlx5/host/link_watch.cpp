#include "host/link_watch.hpp"

namespace millrace::mlx5 {

namespace {

constexpr std::chrono::seconds longest_unseen{1};
// Long enough for the card to work through what the queues had posted.
constexpr std::chrono::seconds discards_last{1};

constexpr std::pair<std::string_view, DropReason> port_counters[] = {{"tx_discards_phy", DropReason::link_down},
                                                                     {"tx_errors_phy", DropReason::too_long}};

}  // namespace

std::optional<QueueStats> LinkWatch::read_port() const {
    std::optional<QueueStats> port;
    for (const std::vector<NamedCounter>& cable : port_.statistics()) {
        for (const auto& [name, reason] : port_counters) {
            const auto counter = std::ranges::find(cable, name, &NamedCounter::name);
            if (counter != cable.end())
                (port ? *port : port.emplace()).drops[static_cast<int>(reason)] += counter->value;
        }
    }
    return port;
}

void LinkWatch::begin() {
    port_before_ = read_port();
    longest_frame_ = 0;
    look();
}

void LinkWatch::look() {
    last_look_ = Clock::now();
    const std::uint32_t longest = port_.link().up ? port_.mtu() + frame_overhead : 0;
    if (longest < longest_frame_) expect_discards();
    longest_frame_ = longest;
}

bool LinkWatch::is_overdue() const noexcept {
    return port_.interface().empty() && Clock::now() - last_look_ > longest_unseen;
}

void LinkWatch::expect_discards() noexcept { discards_end_ = Clock::now() + discards_last; }

// The port counts other programs' frames too, so no more are taken for ours than we have sent.
void LinkWatch::count_discards(const QueueStats& sent) {
    if (!discards_end_ && !port_.is_bond()) return;
    const bool last_time = has_last_discards_to_count();
    const std::optional<QueueStats> port = read_port();
    for (std::size_t reason = 0; port && port_before_ && reason < drop_reasons; ++reason) {
        const std::uint64_t before = std::min(port_before_->drops[reason], port->drops[reason]);
        const std::uint64_t unaccounted = sent.packets - std::min(sent.packets, discards_.errors());
        const std::uint64_t lost = std::min(port->drops[reason] - before, unaccounted);
        discards_.drops[reason] += lost;
        if (lost != 0) discards_.bytes += lost * (sent.bytes / sent.packets);  // the port counts no bytes for them
    }
    if (port) port_before_ = port;
    if (last_time) discards_end_.reset();
}

}  // namespace millrace::mlx5
