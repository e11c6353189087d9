// One port of a ConnectX. Members come in the order they are made in, and go in reverse.
#pragma once

#include "adapter.hpp"
#include "flow/send_to_vport.hpp"
#include "flow/steering.hpp"
#include "host/counters.hpp"
#include "host/event_sources.hpp"
#include "host/link_watch.hpp"
#include "queues/rx_queue.hpp"
#include "queues/tx_queue.hpp"
#include "stream/attachments.hpp"

namespace millrace::mlx5 {

class Port final : public detail::Device {
public:
    Port(Adapter& owner, const Vport& vport);

    const DeviceInfo& info() const noexcept override { return info_; }
    std::vector<std::uint8_t> default_rss_key() const override;

    std::unique_ptr<detail::RxQueueDriver> create_rx_queue(const detail::QueueSetup& setup) override;
    std::unique_ptr<detail::TxQueueDriver> create_tx_queue(const detail::QueueSetup& setup) override;
    void bring_up(const PortConfig& config) override;
    void steer(const detail::PortSetup& setup) override;
    void stop_steering() noexcept override;
    void release_queues() noexcept override;
    detail::FlowDriver* flows() noexcept override { return &steering_; }
    detail::AttachmentMaker* attachments() noexcept override { return &attachments_; }

    Link link() override;
    bool set_link(bool up) override;
    void recheck_link() noexcept override;
    MacAddress mac_address() override { return kernel_.address(); }
    void set_mac_address(const MacAddress& address) override { kernel_.set_address(address); }
    unsigned mtu() override { return kernel_.mtu(); }
    void set_mtu(unsigned mtu) override;
    PauseSettings pause() override { return kernel_.pause(); }
    void set_pause(const PauseSettings& settings) override { kernel_.set_pause(settings); }

    std::uint64_t missed() override { return counters_.missed(); }
    std::vector<NamedCounter> counters() override;
    QueueStats discarded_sends() override;
    PortClock clock() override;

    int event_fd() const noexcept override { return events_.fd(); }
    std::vector<PortEvent> service(bool readable) override;

private:
    DeviceInfo describe() const;
    PortParts parts() const noexcept {
        return {adapter_.environment, context_, capabilities_, arguments_, *backend_, events_.alarm_fd()};
    }
    QueueParts queue_parts() { return {parts(), adapter_.keys()}; }
    std::uint64_t frames_taken() const noexcept;
    std::uint64_t most_unread(const RxQueue* emptied) const noexcept;
    void note_outage(const RxQueue* emptied) noexcept;
    QueueStats sent() const noexcept;
    bool has_senders() const noexcept { return !tx_queues_.empty() || !send_streams_.empty(); }
    std::shared_ptr<void> enlist_sender(StreamWriter& stream);
    void tell_senders() noexcept;
    void follow_link() noexcept;

    Adapter& adapter_;
    const Vport& vport_;
    const Arguments& arguments_ = adapter_.arguments;
    const Context& context_ = adapter_.context;
    const Capabilities& capabilities_ = adapter_.capabilities;
    KernelPort kernel_{context_, capabilities_, adapter_.pci, vport_};
    EventSources events_{adapter_.async_events, vport_.rdma_port, kernel_.changes_fd()};
    LinkWatch link_{kernel_};
    const DeviceInfo info_ = describe();
    SendToVport send_to_vport_{context_, capabilities_.steering, vport_};
    const std::unique_ptr<Backend> backend_;
    // ethdev owns these.
    std::vector<TxQueue*> tx_queues_;
    std::vector<RxQueue*> rx_queues_;
    std::vector<StreamWriter*> send_streams_;
    MistimedPackets mistimed_;
    /// Queues of one kind share a shape, so that its warnings are given once. A split one is a kind by itself.
    std::map<std::tuple<const PacketPool*, unsigned, RxOffload, bool, unsigned>, ReceiveShape> rx_shapes_;
    std::uint64_t taken_by_earlier_queues_ = 0;
    QueueStats sent_by_earlier_queues_;
    bool had_outage_ = false;
    Steering steering_{context_, capabilities_, vport_, *backend_, context_.has_devx() && arguments_.rx_count_en == 1U};
    Counters counters_{*backend_, kernel_, steering_, [this] { return frames_taken(); }};
    Attachments attachments_{{parts(), kernel_, steering_, std::bind_front(&Port::enlist_sender, this)}};
};

}  // namespace millrace::mlx5
