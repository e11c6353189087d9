// One end of a hairpin.
#include <bit>

#include "stream/attachments.hpp"

namespace millrace::mlx5 {

namespace {

unsigned log_hairpin_bytes(const Attachments::Parts& parts, const HairpinConfig& config) {
    constexpr std::size_t fewest_bytes = 32768;  // a jumbo frame, with room to spare
    const SteeringAbilities& card = parts.capabilities.steering;
    if (card.hairpins == 0) {
        throw Error{ENOTSUP, format("{} has no hairpin queues", parts.context.name()),
                    "use DevX on a ConnectX-5 or later"};
    }
    const std::size_t most_bytes = std::size_t{1} << card.log_hairpin_bytes;
    if (!std::has_single_bit(config.buffer_bytes) || config.buffer_bytes < fewest_bytes ||
        config.buffer_bytes > most_bytes) {
        throw Error{EINVAL,
                    format("{}: a hairpin cannot have a buffer of {} bytes", parts.context.name(), config.buffer_bytes),
                    format("give a power of two from {} to {}", fewest_bytes, most_bytes)};
    }
    return std::countr_zero(config.buffer_bytes);
}

class HairpinEnd final : public detail::HairpinDriver {
public:
    HairpinEnd(const Attachments::Parts& parts, Direction end, const HairpinConfig& config, unsigned number)
        : parts_{parts},
          number_{number},
          queue_{parts.backend.create_hairpin_queue(end, log_hairpin_bytes(parts, config))},
          destination_{end == Direction::rx ? parts.steering.attach_hairpin(number, *queue_) : nullptr} {}

    Address address() const noexcept override {
        return {parts_.capabilities.card_guid, parts_.capabilities.vhca_id, queue_->number};
    }

    void connect(const Address& peer) override {
        queue_->connect(peer.function, peer.queue);
        if (!destination_) return parts_.kernel.bring_up();
        if (peer.function == parts_.capabilities.vhca_id) own_sender_ = peer.queue;
        set_up(true);
    }

    void set_up(bool up) override { parts_.steering.set_hairpin(number_, up, own_sender_); }

private:
    const Attachments::Parts& parts_;
    const unsigned number_;
    const std::unique_ptr<HairpinQueue> queue_;
    const std::shared_ptr<void> destination_;
    std::optional<std::uint32_t> own_sender_;
};

}  // namespace

std::unique_ptr<detail::HairpinDriver> Attachments::open_hairpin(Direction end, const HairpinConfig& config,
                                                                 unsigned queue) {
    return std::make_unique<HairpinEnd>(parts_, end, config, queue);
}

}  // namespace millrace::mlx5
