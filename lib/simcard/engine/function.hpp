// One PCI function, physical or virtual: its objects, its vport, and the work that it does on its queues.
#pragma once

#include <utility>

#include "engine/flow_table.hpp"
#include "engine/hairpin.hpp"
#include "engine/send_queue.hpp"

namespace simcard {

class Switch;

/// A function's place on its port's switch.
struct Vport {
    /// Set by the physical function. It outlasts a reset of the function itself.
    struct Grant {
        enum class Link : std::uint8_t { down, up, as_the_port } link = Link::as_the_port;
        Mac permanent_address{};
        std::uint64_t node_guid = 0;
        std::optional<std::uint16_t> inserted_tag;
        bool strips_tag = false, reports_next_change = false, has_unreported_change = false;
    } grant;
    /// Asked for by the function. Only what the physical function then puts in the FDB has any effect.
    struct Wish {
        std::vector<Mac> unicast, multicast;
        std::vector<std::uint16_t> vlans;
        bool all_multicast = false, promiscuous = false;
    } wish;
    unsigned mtu = InterfaceState{}.mtu;
    bool loops_unicast = false, loops_multicast = false;
    /// Only on a switch with virtual functions. Otherwise the port's counts are the function's.
    Direction received, sent;
};

class Function {
public:
    /// Anyone may use an object of this context, and the kernel, which is context 0, may use any.
    static constexpr std::uint32_t shared_uid = 0xffff;

    Function(Switch& own_switch, Port& own_port, Bus& own_bus, unsigned own_vport_number);
    Function(const Function&) = delete;
    Function& operator=(const Function&) = delete;

    /// Gives an object its number. For Object alone, as is forget().
    std::uint32_t enrol(Object& object);
    void forget(const Object& object);
    /// Destroys every object, whatever state it is in.
    void reset();

    Object* lookup(Kind kind, std::uint32_t number) const;
    /// The object that a command of context `uid` refers to.
    Object& find(Kind kind, std::uint32_t uid, std::uint32_t number) const;
    const Mkey* mkey(std::uint32_t key) const;
    /// Those that belong to programs' contexts.
    std::size_t count_in_contexts(Kind kind) const;

    /// A round is start_round(), then send_posted() and the switch's intake, then write_completions(). Each is true if
    /// there was work. Without `for_programs`, only the kernel's own queues are served.
    void start_round();
    bool send_posted(bool for_programs);
    bool write_completions(bool for_programs);
    /// The same, with nothing held back.
    void flush_completions();
    bool has_send_backlog() const;
    /// When the first queue that is held back may go on.
    std::int64_t next_due(const WorkQueue* except = nullptr) const;

    /// To each EQ that has asked for its type.
    void raise(const Event& event);
    bool link_up() const;
    void watch_link();

    /// A store at `offset` in a UAR page.
    void store_to_uar(std::uint32_t page, unsigned offset, Bytes value);
    /// For a host that shows no doorbells: from now on the card looks for that CQ's arming in its record.
    void watch_arming(std::uint32_t cq) const;
    /// Some of the host's memory has gone.
    void check_mappings();
    /// For --manual, where no thread can be between its doorbell record and its doorbell.
    void check_doorbells_rung();

    bool sees_doorbells() const { return bus.traits.shows_doorbells; }
    bool is_physical() const { return vport_number == 0 && settings().role == Role::physical; }
    /// Differs for all functions of the card.
    unsigned id() const { return port.index + max_ports * vport_number; }
    FlowTable*& root(TableType type) { return roots[static_cast<unsigned>(type)]; }
    /// Below `bound`, and the same for the same seed.
    unsigned random(unsigned bound);
    /// An awkward card often puts work off until a later round.
    bool delays_work() { return settings().awkward && !settings().manual && random(3) != 0; }
    std::int64_t round_start() const { return round_start_; }
    /// For timestamps: the time of this round, but never the same twice unless the clock is held.
    std::int64_t next_instant(std::int64_t after = 0) {
        return instant_ = std::max(instant_, after) + between_instants_;
    }

    Switch& port_switch;
    Port& port;
    Bus& bus;
    const unsigned vport_number;
    Vport vport;
    std::array<FlowTable*, table_types> roots{};
    /// A LAG's frames all pass this function's tables up to this one. There each goes on to its own port's function.
    const FlowTable* lag_demux = nullptr;
    std::vector<EventQueue*> event_queues;
    std::vector<CompletionQueue*> completion_queues;
    std::vector<WorkQueue*> work_queues;
    std::vector<HairpinSq*> hairpin_queues;
    /// By size class.
    std::map<unsigned, unsigned> flow_tables;
    /// The packet pacing table, in kbit/s. Entry 0 is for no limit.
    std::array<std::uint32_t, limits::rates> rates{};
    /// The report is of programs, so the kernel's own queues count here.
    PortCounters kernel_counters;

private:
    struct Numbers {
        std::unordered_map<std::uint32_t, Object*> objects;
        std::uint32_t issued = 0;
    };

    void ring_event_queue(std::uint32_t page, bool arms, Bytes value);
    void arm_completion_queue(std::uint32_t page, Bytes value);
    void ring_send_queue(std::uint32_t page, unsigned offset, Bytes value);
    SendQueue* send_queue(std::uint32_t number) const;
    void announce_link(bool up);

    std::uint64_t random_state_;
    std::array<Numbers, kind_names.size()> numbers_;
    mutable const Mkey* last_key_ = nullptr;
    std::int64_t round_start_ = 0, instant_ = 0, between_instants_ = 8;
    bool link_was_up_;
    std::uint64_t flaps_seen_;
    struct {
        std::uint32_t page, offset, queue;
    } last_doorbell_{};
};

}  // namespace simcard
