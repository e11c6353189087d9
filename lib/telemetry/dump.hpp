// The application's side of millrace-dump. It reads nothing of the tool's but the request.
#pragma once

#include <map>

#include <millrace/detail/dma_listener.hpp>
#include <millrace/detail/dump.hpp>
#include <millrace/detail/file_descriptor.hpp>
#include <millrace/detail/observation.hpp>

namespace millrace::telemetry {

class Dump final : detail::DmaListener, detail::QueueObserver {
public:
    static constexpr std::size_t longest_request =
        sizeof(DumpRequest) + DumpRequest::most_instructions * sizeof(sock_filter);

    static bool is_request(std::string_view message) noexcept {
        return message.starts_with(std::string_view{"\0dump", 5});
    }

    /// Throws an Error for a request that it cannot serve.
    explicit Dump(std::string_view request);
    Dump(const Dump&) = delete;
    Dump& operator=(const Dump&) = delete;
    ~Dump();

    int memory() const noexcept { return memory_.get(); }

private:
    class Tap;
    struct Unmap {
        std::size_t bytes;
        void operator()(DumpHeader* start) const noexcept;
    };

    void read_request(std::string_view request);
    void share_memory();
    bool wants(const detail::ObservedQueue& queue) const noexcept;
    QueueObserver* observer_for(const detail::ObservedQueue& queue);

    void map(const DmaMemory& memory) override;
    void unmap(const DmaMemory& /*memory*/) noexcept override {}
    // For the queues that have no ring.
    void received(std::span<Mbuf* const> packets) noexcept override { taken(packets.size()); }
    void taken(unsigned count) noexcept override;

    DumpRequest request_;
    std::vector<sock_filter> filter_;
    std::uint64_t lap_bytes_ = 0, most_rings_ = 0;
    detail::FileDescriptor memory_;
    std::unique_ptr<DumpHeader, Unmap> header_;
    std::atomic<bool> has_device_memory_{false};
    std::map<std::tuple<unsigned, Direction, unsigned>, std::unique_ptr<Tap>> taps_;
    std::optional<detail::Observation> observation_;
};

}  // namespace millrace::telemetry
