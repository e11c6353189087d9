// What mlx5_core does for one function: it reads the event queues, and keeps the vport in step with the interface.
#pragma once

#include "kernel/rate_table.hpp"
#include "kernel/steering.hpp"

namespace simcard {

class Context;
struct CqResource;

class Driver : public CommandChannel {
public:
    using CommandChannel::CommandChannel;

    void attach(Context& context);
    void detach(Context& context);
    /// Local loopback is on for a second context, or a queue pair that asks.
    void count_loopback_request(int change);
    /// The number of the EQ for a completion vector.
    std::uint32_t completion_eq(unsigned vector);
    bool is_completion_eq(std::uint32_t number) const;
    /// The counter set of Verbs queues.
    std::uint32_t queue_counter() const { return queue_counter_->number; }

    void interrupt(unsigned vector);
    /// Catches up with the interface, the counters and a removal.
    void keep_up();

    Steering steering{*this, TableType::nic_receive}, send_steering{*this, TableType::nic_send};
    RateTable rates{*this};
    std::unordered_map<std::uint32_t, CqResource*> completion_queues;

private:
    struct Eq {
        static constexpr unsigned log_size = 6;
        Eq(const CommandChannel& channel, std::uint32_t uar, unsigned vector, std::uint64_t types);

        std::array<Event, 1U << log_size> ring;
        DmaMapping mapping{reinterpret_cast<std::uintptr_t>(&ring), sizeof ring, 0};
        std::optional<Part> part;
        std::uint32_t consumed = 0;
    };

    Eq& add_eq(unsigned vector, std::uint64_t types);
    void arm(const Eq& queue);
    void deliver(const Event& event);
    void set_loopback();
    void follow_interface();
    void collect_drops();

    std::vector<Context*> contexts_;
    int loopback_requests_ = 0;
    std::optional<Part> uar_, queue_counter_;
    std::map<unsigned, Eq> event_queues_;  // by interrupt vector; 0 is for all but completions
    std::optional<std::uint64_t> interface_changes_;
    std::uint64_t drops_seen_ = 0;
};

/// A CQ, made through Verbs or DevX, and who waits for its events.
struct CqResource : Resource {
    explicit CqResource(Driver& own_driver) : Resource{Kind::cq}, driver{own_driver} {}
    ~CqResource() override { driver.completion_queues.erase(number); }
    void subscribe(Subscriber subscriber);

    Driver& driver;
    std::vector<Subscriber> subscribers;
    unsigned completion_events = 0, error_events = 0;
    /// Verbs chooses the clock here, and not on the work queue.
    prm::TimestampFormat timestamps = prm::TimestampFormat::device_default;
};

}  // namespace simcard
