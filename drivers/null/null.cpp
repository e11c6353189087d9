// net_null: receives as many packets as are asked for, and frees what it is sent.
#include "software/device.hpp"
#include "software/drivers.hpp"

namespace millrace::software {

namespace {

class NullReceiver final : public Receiver {
public:
    NullReceiver(const QueueSetup& setup, unsigned size, bool copies)
        : Receiver{setup, "null"}, zeros_(size), writes_{copies || size + pool_.headroom() > pool_.buffer_bytes()} {}

    unsigned waiting() const noexcept override { return 1; }

private:
    unsigned receive(std::span<Mbuf*> packets) noexcept override {
        if (!writes_ && pool_.allocate(packets)) {
            for (Mbuf* packet : packets) {
                packet->pkt_len = packet->data_len = zeros_.size();
                packet->port = port_;
            }
            return packets.size();
        }
        if (!deliverable(zeros_.size(), zeros_.size(), "size=")) return 0;
        unsigned count = 0;
        while (count < packets.size() && (packets[count] = copy(zeros_, 0)) != nullptr) ++count;
        return count;
    }

    std::vector<std::uint8_t> zeros_;
    bool writes_;
};

class CopyingSender final : public Sender {
public:
    CopyingSender(const QueueSetup& setup, unsigned size) : Sender{setup, "null, copying"}, sink_(size) {}

private:
    unsigned send(std::span<Mbuf*> packets) noexcept override {
        for (const Mbuf* packet : packets) packet->copy_to(sink_);
        return Sender::send(packets);
    }

    std::vector<std::uint8_t> sink_;
};

class NullDevice final : public Device {
public:
    explicit NullDevice(const DeviceRequest& request) : Device{null_driver.name, request} {
        const Arguments arguments{request, {"size", "copy", "no-rx"}};
        size_ = arguments.number("size", 64, sizeof(EthernetHeader), UINT16_MAX);
        copies_ = arguments.number("copy", 0, 0, 1) != 0;
        silent_ = arguments.number("no-rx", 0, 0, 1) != 0;
    }

private:
    std::unique_ptr<Receiver> make_receiver(const QueueSetup& setup) override {
        if (silent_) return std::make_unique<Receiver>(setup, "none");
        return std::make_unique<NullReceiver>(setup, size_, copies_);
    }
    std::unique_ptr<Sender> make_sender(const QueueSetup& setup) override {
        if (copies_) return std::make_unique<CopyingSender>(setup, size_);
        return std::make_unique<Sender>(setup, "null");
    }

    unsigned size_;
    bool copies_;
    bool silent_;
};

}  // namespace

const Driver null_driver{"net_null", nullptr, probe<NullDevice>};

}  // namespace millrace::software
