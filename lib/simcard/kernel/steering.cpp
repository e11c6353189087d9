#include "kernel/steering.hpp"

#include <algorithm>
#include <csignal>

namespace simcard {
namespace {

using layout::SetFlowTable;
using layout::SetFte;
using layout::TableCommand;

constexpr unsigned log_capacity = 16, capacity = 1U << log_capacity, large_groups = 6;

/// Finds what is alive, and makes what is not. A `T` takes itself off `index` as it goes.
template <typename T, typename Index, typename... Arguments>
std::shared_ptr<T> shared(Index& index, const typename Index::key_type& key, Arguments&&... arguments) {
    if (const auto found = index.find(key); found != index.end()) return found->second->shared_from_this();
    return std::make_shared<T>(std::forward<Arguments>(arguments)..., key);
}

std::string text_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

}  // namespace

struct Steering::Table : std::enable_shared_from_this<Table> {
    Table(Steering& own_steering, unsigned own_level) : steering{own_steering}, level{own_level} {
        auto create = command<SetFlowTable>(Op::create_flow_table);
        create.set(SetFlowTable::level, level);
        create.set(SetFlowTable::log_size, log_capacity);
        const bool handles_tunnels = model().processes_packets && level <= level::multicast;
        create.set(SetFlowTable::reformat_en, handles_tunnels);
        create.set(SetFlowTable::decap_en, handles_tunnels && steering.type_ == TableType::nic_receive);
        part.emplace(steering.channel_.make(create));
        steering.tables_[level] = this;
        steering.relink(level + 1);
        steering.relink(level);
    }
    Table(const Table&) = delete;
    ~Table() {
        steering.tables_.erase(level);
        steering.channel_.clean_up([this] { steering.relink(level); });
        if (steering.has_rules() || steering.type_ != TableType::nic_receive) return;
        steering.channel_.function.port.receiver = 0;
        board().launcher_bell.ring();
    }

    template <typename Layout>
    prm::Buffer<Layout> command(Op opcode, std::size_t extra = 0) const {
        auto made = new_command<Layout>(opcode, 0, extra);
        const TableType type = level == level::sniffer ? TableType::receive_sniffer : steering.type_;
        made.set(TableCommand::table_type, static_cast<unsigned>(type));
        if (part) made.set(TableCommand::table_id, part->number);
        return made;
    }

    // The first groups of a table get a seventh of it each and later ones a single place, in the first gap that fits.
    std::pair<unsigned, unsigned> take_room() {
        const unsigned size = large_groups_used < large_groups ? capacity / (large_groups + 1) : 1;
        const auto gap = std::ranges::find_if(gaps, [&](const auto& candidate) { return candidate.second >= size; });
        kernel_requires(gap != gaps.end(), ENOSPC, "the flow table of this priority is full");
        const auto [start, length] = *gap;
        gaps.erase(gap);
        if (length > size) gaps[start + size] = length - size;
        if (size > 1) ++large_groups_used;
        return {start, size};
    }

    void give_back(unsigned start, unsigned size) {
        if (size > 1) --large_groups_used;
        auto gap = gaps.emplace(start, size).first;
        if (gap != gaps.begin() && std::prev(gap)->first + std::prev(gap)->second == start) --gap;
        for (auto next = std::next(gap); next != gaps.end() && next->first == gap->first + gap->second;) {
            gap->second += next->second;
            next = gaps.erase(next);
        }
    }

    Steering& steering;
    const unsigned level;
    std::optional<Part> part;
    std::map<std::string, Mask*> masks;
    std::map<unsigned, unsigned> gaps{{0, capacity}};
    unsigned large_groups_used = 0;
};

/// The groups of a table that have one mask.
struct Steering::Mask : std::enable_shared_from_this<Mask> {
    struct Group {
        Part part;
        unsigned size, issued = 0;
        std::vector<unsigned> vacant;
    };

    /// The key is the mask, and then its criteria.
    Mask(std::shared_ptr<Table> own_table, std::string own_key) : table{std::move(own_table)}, key{std::move(own_key)} {
        table->masks[key] = this;
    }
    Mask(const Mask&) = delete;
    ~Mask() { table->masks.erase(key); }

    void add_group() {
        using In = layout::CreateFlowGroup;
        const auto [start, size] = table->take_room();
        auto create = table->command<In>(Op::create_flow_group);
        create.set(In::start_flow_index, start);
        create.set(In::end_flow_index, start + size - 1);
        create.set(In::match_criteria_enable, static_cast<std::uint8_t>(key.back()));
        std::memcpy(create.at(In::match_criteria).data(), key.data(), match::size);
        try {
            groups.emplace(start, Group{table->steering.channel_.make(create), size});
        } catch (const Refusal&) {
            table->give_back(start, size);
            throw;
        }
        open_groups.insert(start);
    }

    auto group_at(unsigned index) { return std::prev(groups.upper_bound(index)); }

    unsigned take_index() {
        if (open_groups.empty()) add_group();
        auto& [start, group] = *groups.find(*open_groups.begin());
        if (group.vacant.empty()) group.vacant.push_back(start + group.issued++);
        const unsigned index = group.vacant.back();
        group.vacant.pop_back();
        if (group.vacant.empty() && group.issued == group.size) open_groups.erase(start);
        return index;
    }

    void give_back(unsigned index) {
        const auto place = group_at(index);
        auto& [start, group] = *place;
        group.vacant.push_back(index);
        open_groups.insert(start);
        if (group.vacant.size() != group.issued) return;
        table->give_back(start, group.size);
        open_groups.erase(start);
        groups.erase(place);
    }

    const std::shared_ptr<Table> table;
    const std::string key;
    std::unordered_map<std::string, Entry*> entries;
    std::map<unsigned, Group> groups;  // by first index
    std::set<unsigned> open_groups;    // those with room
};

/// Rules with the same mask and value share one, and each of their destinations gets a copy of a frame.
struct Steering::Entry : std::enable_shared_from_this<Entry> {
    Entry(std::shared_ptr<Mask> own_mask, const RuleSpec& first, std::string own_value)
        : mask{std::move(own_mask)},
          value{std::move(own_value)},
          index{mask->take_index()},
          drops{first.action == RuleSpec::Action::drop},
          tag{first.tag.value_or(0)},
          rewriting{first.rewriting} {
        mask->entries[value] = this;
    }
    Entry(const Entry&) = delete;
    ~Entry() {
        part.reset();
        mask->entries.erase(value);
        mask->give_back(index);
    }

    void write() {
        using layout::Destination;
        std::vector<std::uint32_t> list;
        std::uint32_t counter = 0;
        // The newest comes first.
        const auto add = [&](Destination::Type type, std::uint32_t id) {
            if (std::ranges::count(list, type << 24 | id) == 0) list.insert(list.begin(), type << 24 | id);
        };
        for (const Rule* rule : rules) {
            if (rule->tir_ != 0) add(Destination::tir, rule->tir_);
            if (rule->table_ != 0) add(Destination::flow_table, rule->table_);
            if (rule->next_) add(Destination::flow_table, rule->next_->part->number);
            if (rule->counter_ != 0) counter = rule->counter_;
        }
        auto set = mask->table->command<SetFte>(Op::set_flow_table_entry, (list.size() + 1) * Destination::size);
        set.set(SetFte::op_mod, part ? 1 : 0);
        set.set(SetFte::flow_index, index);
        set.set(SetFte::group, mask->group_at(index)->second.part.number);
        set.set(SetFte::flow_tag, tag);
        const auto bit_if = [](bool condition, unsigned bit) { return condition ? bit : 0; };
        set.set(SetFte::action, (drops          ? SetFte::drop
                                 : list.empty() ? SetFte::allow
                                                : SetFte::forward) |
                                    bit_if(counter != 0, SetFte::count) |
                                    bit_if(rewriting.decapsulates, SetFte::decap) |
                                    bit_if(rewriting.reformat != 0, SetFte::reformat) |
                                    bit_if(rewriting.modify_header != 0, SetFte::modify_header));
        set.set(SetFte::packet_reformat_id, rewriting.reformat);
        set.set(SetFte::modify_header_id, rewriting.modify_header);
        set.set(SetFte::destination_list_size, list.size());
        set.set(SetFte::flow_counter_list_size, counter != 0 ? 1 : 0);
        std::memcpy(set.at(SetFte::match_value).data(), value.data(), value.size());
        list.push_back(counter);
        for (std::size_t at = 0; at < list.size(); ++at) store32(set.at(SetFte::list, at).bytes().data(), list[at]);
        const CommandChannel& channel = mask->table->steering.channel_;
        part ? static_cast<void>(channel.ask(set)) : static_cast<void>(part.emplace(channel.make(set)));
    }

    const std::shared_ptr<Mask> mask;
    const std::string value;
    const unsigned index;
    const bool drops;
    const std::uint32_t tag;
    const RuleSpec::Rewriting rewriting;
    std::vector<const Rule*> rules;
    std::optional<Part> part;
};

std::shared_ptr<Steering::Table> Steering::table(unsigned level) { return shared<Table>(tables_, level, *this); }

void Steering::relink(unsigned level) const {
    if (level > level::sniffer) return;
    const auto from_there = tables_.lower_bound(level);
    const bool found = from_there != tables_.end() && (level == level::sniffer || from_there->first != level::sniffer);
    const Table* const next = found ? from_there->second : nullptr;
    if (level == level::sniffer || from_there == tables_.begin()) {
        if (next != nullptr) channel_.ask(next->command<TableCommand>(Op::set_flow_table_root));
        return;
    }
    auto change = std::prev(from_there)->second->command<SetFlowTable>(Op::modify_flow_table);
    change.set(SetFlowTable::goes_on_at_miss, found);
    change.set(SetFlowTable::table_miss_id, found ? next->part->number : 0);
    channel_.ask(change);
}

// Each process has a card of its own, so only one of them can take the frames off a wire.
void Steering::take_port() const {
    Port& port = channel_.function.port;
    pid_t holder = port.receiver;
    if (holder == getpid()) return;
    const bool vacant = holder == 0 || (kill(holder, 0) != 0 && errno == ESRCH);
    if (vacant && port.receiver.compare_exchange_strong(holder, getpid())) return;
    logger.error(
        "process {} has rules on port {}, and the simulated kernel lets only one process at a time receive on a port; "
        "for more, give millrace-sim --linux",
        holder, port.index);
    throw Refusal{EBUSY, "another process has rules on this port"};
}

Steering::Rule::Rule(Steering& steering, const RuleSpec& spec)
    : tir_{spec.tir}, table_{spec.table}, counter_{spec.counter} {
    for (unsigned index = 0; index < match::size; ++index) {
        kernel_requires((spec.value[index] & ~spec.mask[index]) == 0, EINVAL,
                        "byte {} of the match value has bits outside the mask", index);
    }
    if (steering.type_ == TableType::nic_receive) steering.take_port();
    const auto table = steering.table(spec.level);
    const auto mask = shared<Mask>(table->masks, text_of(spec.mask) + static_cast<char>(spec.criteria), table);
    const auto last_set = std::find_if(spec.value.rbegin(), spec.value.rend(), [](auto byte) { return byte != 0; });
    entry_ = shared<Entry>(mask->entries, text_of({spec.value.begin(), last_set.base()}), mask, spec);

    const bool drops = spec.action == RuleSpec::Action::drop;
    kernel_requires(entry_->drops == drops, EEXIST, "of two rules with one mask, value and priority, only one drops");
    kernel_requires(spec.tag.value_or(entry_->tag) == entry_->tag, EEXIST,
                    "a rule with this mask, value and priority has another tag");
    kernel_requires(spec.rewriting == entry_->rewriting, EEXIST,
                    "a rule with this mask, value and priority rewrites frames in another way");
    // The card reports log_max_flow_counter 0, and Linux holds an entry to that.
    for (const Rule* other : entry_->rules) {
        kernel_requires(counter_ == 0 || other->counter_ == 0 || counter_ == other->counter_, EINVAL,
                        "a rule with this mask, value and priority has another counter");
    }
    const bool goes_on = spec.level < level::multicast && spec.level % 2 == 0 && !drops;
    if (spec.action == RuleSpec::Action::kernel || goes_on)
        next_ = steering.table(goes_on ? spec.level + 1 : level::interface);
    entry_->rules.push_back(this);
    try {
        entry_->write();
    } catch (const Refusal&) {
        entry_->rules.pop_back();
        throw;
    }
}

Steering::Rule::~Rule() {
    std::erase(entry_->rules, this);
    if (!entry_->rules.empty()) entry_->mask->table->steering.channel_.clean_up([this] { entry_->write(); });
}

}  // namespace simcard
