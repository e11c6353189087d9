// One PCI function as one process sees it: its objects, and the work that it does on them each round.
#pragma once

#include "engine/send_queue.hpp"
#include "engine/steering.hpp"

namespace simcard {

class Function {
public:
    Function(Port& own_port, bool exact_doorbells);

    /// Gives an object its number. For Object alone, as is forget().
    std::uint32_t enrol(Object& object);
    void forget(const Object& object);

    Object* lookup(Kind kind, std::uint32_t number) const;
    /// The object that a command of context `uid` refers to.
    template <typename T>
    std::shared_ptr<T> find(std::uint32_t uid, std::uint32_t number) const {
        Object* object = lookup(T::object_kind, number);
        firmware_requires(object != nullptr && object->uid == uid, prm::Status::bad_resource,
                          "this context has no {} {:#x}", name_of(T::object_kind), number);
        return std::static_pointer_cast<T>(object->shared_from_this());
    }
    const Mkey* mkey(std::uint32_t key) const;

    /// For Rule alone.
    void add_rule(const Rule& rule);
    void remove_rule(const Rule& rule);

    /// A round is start_round(), then send_posted() and receive(), then write_completions(). True if there was work.
    void start_round();
    bool send_posted();
    /// A patient wire gives way to `senders_behind`, so that a forwarder does not find its send queue full.
    bool receive(bool senders_behind);
    bool has_send_backlog() const;
    bool write_completions();
    /// The same, with nothing held back.
    void flush_completions();

    /// A frame that a send queue of `domain` has built.
    void send(Bytes frame, const TransportDomain& domain);
    /// The program stored 8 bytes at `offset` in a UAR page.
    void store_to_uar(std::uint32_t page, unsigned offset, Bytes value);
    void check_mappings();
    /// For --manual, where no thread can be between its doorbell record and its doorbell.
    void check_doorbells_rung();

    bool sees_doorbells() const { return exact_doorbells_; }
    /// Below `bound`, and the same for the same seed.
    unsigned random(unsigned bound);
    /// An awkward card often puts work off until a later round.
    bool dawdles() { return settings().awkward && !settings().manual && random(3) != 0; }
    std::int64_t round_start() const { return round_start_; }
    /// For timestamps: the time of this round, but never the same twice.
    std::int64_t next_instant() { return instant_ += 8; }
    void note_command() { last_command_ = now(); }

    Port& port;
    std::vector<CompletionQueue*> completion_queues;
    std::vector<WorkQueue*> work_queues;
    /// The kernel turns local loopback on for a second context, or a queue pair that asks.
    unsigned contexts = 0, loopback_requests = 0;

private:
    struct Numbers {
        std::unordered_map<std::uint32_t, Object*> objects;
        std::uint32_t issued = 0;
    };
    struct Target {
        Target(const Tir* chosen, Bytes frame, const Headers& headers, std::uint32_t tag)
            : tir{chosen}, arrival{frame, headers, tag} {}
        const Tir* tir;
        ReceiveQueue* queue = nullptr;
        Arrival arrival;
    };
    struct Route {
        std::vector<Target> targets;
        std::vector<FlowCounter*> counters;
        RuleSpec::Fate fate = RuleSpec::Fate::kernel;
    };

    void plan_route(Bytes frame, const Headers& headers);
    void add_to_route(const FlowEntry& entry, Bytes frame, const Headers& headers);
    void follow_route(Bytes frame, const TransportDomain* sender);
    bool program_has_settled();
    bool must_wait(Bytes frame);
    bool take_from_wire(Bytes frame);
    unsigned generate(unsigned limit);

    const bool exact_doorbells_;
    std::uint64_t random_state_;
    std::array<Numbers, kind_names.size()> numbers_;
    mutable const Mkey* last_key_ = nullptr;
    std::map<unsigned, FlowTable> tables_;
    Route route_;
    std::int64_t round_start_ = 0, instant_ = 0, last_command_ = 0;
    bool steering_settled_ = false;
    unsigned rounds_given_way_ = 0;
    std::optional<std::uint64_t> consumed_at_change_;
    std::vector<std::vector<std::uint8_t>> generated_;
};

}  // namespace simcard
