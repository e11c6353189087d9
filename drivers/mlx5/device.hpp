// One port of a ConnectX. Members come in the order they are made in, and go in reverse.
#pragma once

#include "counters.hpp"
#include "event_sources.hpp"
#include "flow/steering.hpp"
#include "link_watch.hpp"
#include "rx_queue.hpp"
#include "stream/attachments.hpp"
#include "tx_queue.hpp"

namespace millrace::mlx5 {

class Device final : public detail::Device {
public:
    Device(Eal& eal, const PciDevice& pci, const Model& model, const DeviceRequest& request);

    const DeviceInfo& info() const noexcept override { return info_; }
    std::vector<std::uint8_t> default_rss_key() const override;

    void create_queues(const PortConfig& config, unsigned port, std::span<QueueSlot> rx,
                       std::span<QueueSlot> tx) override;
    void steer(const detail::PortSetup& setup) override;
    void stop_steering() noexcept override;
    void destroy_queues() noexcept override;
    detail::FlowDriver* flows() noexcept override { return &steering_; }
    detail::AttachmentMaker* attachments() noexcept override { return &attachments_; }

    Link link() override;
    void recheck_link() noexcept override;
    MacAddress mac_address() override { return kernel_.address(); }
    void set_mac_address(const MacAddress& address) override { kernel_.set_address(address); }
    unsigned mtu() override { return kernel_.mtu(); }
    void set_mtu(unsigned mtu) override;
    PauseSettings pause() override { return kernel_.pause(); }
    void set_pause(const PauseSettings& settings) override { kernel_.set_pause(settings); }

    std::uint64_t missed() override { return counters_.missed(); }
    std::vector<NamedCounter> counters() override { return counters_.all(); }
    QueueStats discarded_sends() override;
    PortClock clock() override;

    int event_fd() const noexcept override { return events_.fd(); }
    std::vector<PortEvent> service(bool readable) override;

private:
    DeviceInfo describe() const;
    std::uint64_t frames_taken() const noexcept;
    std::uint64_t most_unread(const RxQueue* emptied) const noexcept;
    void note_outage(const RxQueue* emptied) noexcept;
    QueueStats sent() const noexcept;
    void tell_senders() noexcept;
    void follow_link() noexcept;

    Eal& eal_;
    const Model& model_;
    const Arguments arguments_;
    const Context context_;
    const Capabilities capabilities_;
    KernelPort kernel_;
    const EventSources events_{context_, kernel_.changes_fd()};
    LinkWatch link_{kernel_};
    const DeviceInfo info_;
    const std::unique_ptr<Backend> backend_;
    std::optional<MemoryKeys> keys_;
    std::vector<std::unique_ptr<TxQueue>> tx_queues_;
    std::vector<std::unique_ptr<RxQueue>> rx_queues_;
    std::uint64_t taken_by_earlier_queues_ = 0;
    QueueStats sent_by_earlier_queues_;
    bool had_outage_ = false;
    Steering steering_{context_, capabilities_, *backend_, context_.has_devx() && arguments_.rx_count_en == 1U};
    Counters counters_{*backend_, kernel_, steering_, [this] { return frames_taken(); }};
    Attachments attachments_{{eal_, context_, capabilities_, arguments_, *backend_, kernel_, steering_}};
};

}  // namespace millrace::mlx5
