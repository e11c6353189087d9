#include <millrace/detail/text.hpp>

#include "verbs/objects.hpp"

namespace millrace::mlx5 {

namespace {

class VerbsBackend final : public Backend {
public:
    VerbsBackend(const Context& context, const Capabilities& capabilities)
        : context_{context}, capabilities_{capabilities} {}

    std::unique_ptr<ReceiveQueue> create_receive_queue(const ReceiveShape& shape) override {
        return verbs::create_receive_queue(context_, capabilities_, shape);
    }
    std::unique_ptr<SendQueue> create_send_queue(unsigned blocks) override {
        return verbs::create_send_queue(context_, blocks);
    }
    std::unique_ptr<RssContext> create_rss_context(std::vector<NumberedQueue*> queues, const RssConfig& rss,
                                                   std::size_t /*room*/, Tunnels tunnels) override {
        return verbs::create_rss_context(context_, queues, rss, tunnels);
    }

    // The kernel puts all Verbs queues of the port, other processes' too, on one counter.
    std::optional<std::uint32_t> out_of_buffer() override {
        const char* const device = context_.get()->device->ibdev_path;
        const auto line = detail::read_line(format("{}/ports/1/hw_counters/out_of_buffer", device));
        if (line) return detail::to_number(*line);
        // Sysfs has the counters only in the device's own network namespace, and so not in a pod.
        return verbs::read_port_counter(context_, "out_of_buffer");
    }

private:
    const Context& context_;
    const Capabilities& capabilities_;
};

}  // namespace

std::unique_ptr<Backend> make_verbs_backend(const Context& context, const Capabilities& capabilities) {
    return std::make_unique<VerbsBackend>(context, capabilities);
}

}  // namespace millrace::mlx5
