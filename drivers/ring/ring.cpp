// net_ring: what is sent on a queue is received, as the same packet, on the queue of that number.
#include <sys/eventfd.h>

#include <map>

#include <millrace/detail/text.hpp>
#include <millrace/ring.hpp>

#include "software/device.hpp"
#include "software/drivers.hpp"

namespace millrace::software {

namespace {

constexpr unsigned queue_pairs = 16;
constexpr unsigned ring_packets = 1024;

struct Loop {
    std::uint64_t drain() noexcept {
        std::uint64_t count = 0;
        for (Mbuf* packet = nullptr; ring.dequeue_bulk({&packet, 1}) != 0; ++count) free_packet(packet);
        return count;
    }

    Ring<Mbuf*> ring{ring_packets};
    detail::FileDescriptor wakeup;
    std::atomic<bool> armed{false};
};
using Loops = std::array<Loop, queue_pairs>;

class RingReceiver final : public Receiver {
public:
    RingReceiver(const QueueSetup& setup, Loop& loop) : Receiver{setup, "ring"}, loop_{loop} {
        if (!setup.config.waitable || loop.wakeup) return;
        loop.wakeup = detail::FileDescriptor{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
        if (!loop.wakeup) throw Error::from_errno(errno, "making a ring waitable", "raise the limit with ulimit -n");
    }

    void stop() noexcept override { slot_.count_drop(DropReason::queue_stopped, loop_.drain()); }
    unsigned waiting() const noexcept override { return loop_.ring.size(); }
    bool arm() noexcept override {
        eventfd_t ignored = 0;
        eventfd_read(wake_fd(), &ignored);
        loop_.armed.exchange(true);
        return waiting() == 0;
    }

private:
    int wake_fd() const noexcept override { return loop_.wakeup.get(); }
    unsigned receive(std::span<Mbuf*> packets) noexcept override {
        const unsigned count = loop_.ring.dequeue_burst(packets);
        for (Mbuf* packet : packets.first(count)) packet->port = port_;
        return count;
    }

    Loop& loop_;
};

class RingSender final : public Sender {
public:
    RingSender(const QueueSetup& setup, Loop& loop) : Sender{setup, "ring"}, loop_{loop} {}
    // Packets may not stay in a ring that no queue reads: their pool could go first.
    ~RingSender() override { slot_.count_drop(DropReason::queue_stopped, loop_.drain()); }

    bool holds_packets_of(const PacketPool& /*pool*/) const noexcept override { return loop_.ring.size() != 0; }

private:
    unsigned send(std::span<Mbuf*> packets) noexcept override {
        const unsigned count = loop_.ring.enqueue_burst(packets);
        // Both sides exchange the flag, so either the receiver sees these packets or we see that it sleeps.
        if (loop_.armed.exchange(false)) eventfd_write(loop_.wakeup.get(), 1);
        return count;
    }

    Loop& loop_;
};

std::shared_ptr<Loops> shared_loops(const std::string& device, const std::string& action) {
    static std::mutex mutex;
    static std::map<std::string, std::weak_ptr<Loops>> by_name;
    const std::vector<std::string_view> parts = detail::split(action, ':');
    if (parts.size() != 3 || !detail::to_number(parts[1]) || (parts[2] != "CREATE" && parts[2] != "ATTACH")) {
        throw Error{EINVAL, format("{}: nodeaction cannot be '{}'", device, action),
                    "give NAME:NODE:CREATE or NAME:NODE:ATTACH"};
    }
    const std::lock_guard lock{mutex};
    std::weak_ptr<Loops>& known = by_name[std::string{parts[0]}];
    std::shared_ptr<Loops> loops = known.lock();
    if (!loops && parts[2] == "ATTACH") {
        throw Error{ENOENT, format("{}: there are no rings named '{}'", device, parts[0]),
                    "CREATE them in an earlier --vdev"};
    }
    if (!loops) known = loops = std::make_shared<Loops>();
    return loops;
}

class RingDevice final : public Device {
public:
    explicit RingDevice(const DeviceRequest& request) : Device{ring_driver.name, request} {
        const std::optional<std::string> action = Arguments{request, {"nodeaction"}}.text("nodeaction");
        loops_ = action ? shared_loops(request.name, *action) : std::make_shared<Loops>();
        info_.max_rx_queues = info_.max_tx_queues = queue_pairs;
    }

private:
    std::unique_ptr<Receiver> make_receiver(const QueueSetup& setup) override {
        return std::make_unique<RingReceiver>(setup, (*loops_)[setup.index]);
    }
    std::unique_ptr<Sender> make_sender(const QueueSetup& setup) override {
        return std::make_unique<RingSender>(setup, (*loops_)[setup.index]);
    }

    std::shared_ptr<Loops> loops_;
};

}  // namespace

const Driver ring_driver{"net_ring", nullptr, probe<RingDevice>};

}  // namespace millrace::software
