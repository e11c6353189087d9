#include "flow/steering.hpp"

#include <algorithm>
#include <numeric>

#include "datapath/rx_fields.hpp"
#include "flow/default_rules.hpp"
#include "flow/pattern.hpp"

namespace millrace::mlx5 {

namespace {

constexpr std::size_t key_bytes = prm::TirContext::rx_hash_toeplitz_key.count;
constexpr std::uint32_t max_mark = flag_only_tag - 2;

struct Wishes {
    Fate fate;
    std::optional<flow::Rss> target;
    bool counts = false;
};

Wishes read_actions(const flow::Rule& rule, const Context& context) {
    Wishes wishes;
    for (std::size_t i = 0; i < rule.actions.size(); ++i) {
        const flow::Action& action = rule.actions[i];
        if (const auto* queue = std::get_if<flow::Queue>(&action)) {
            wishes.target = {
                {static_cast<std::uint16_t>(queue->index)}, HashType::none, std::vector<std::uint8_t>(key_bytes)};
        } else if (const auto* rss = std::get_if<flow::Rss>(&action)) {
            wishes.target = *rss;
            wishes.fate.hashed = rss->types;
        } else if (const auto* mark = std::get_if<flow::Mark>(&action)) {
            if (mark->id > max_mark) {
                detail::refuse_action(rule, i, EINVAL,
                                      format("has the id {}, and the card's tags have 24 bits", mark->id),
                                      format("give {} at most", max_mark));
            }
            wishes.fate.tag = mark->id + 1;
        } else if (std::holds_alternative<flow::Flag>(action)) {
            wishes.fate.tag = flag_only_tag;
        } else if (std::holds_alternative<flow::Count>(action)) {
            if (!context.has_devx()) {
                detail::refuse_action(rule, i, ENOTSUP, "needs DevX, and this port uses Verbs",
                                      "leave it out, or allow DevX and do not give dv_flow_en=0");
            }
            wishes.counts = true;
        } else {
            wishes.fate.kind = std::holds_alternative<flow::Drop>(action) ? Fate::Kind::drop : Fate::Kind::kernel;
        }
    }
    return wishes;
}

}  // namespace

Match Steering::match_for(const flow::Pattern& pattern, unsigned priority) const {
    detail::check_priority(priority);
    return at_priority(translate(pattern, {capabilities_.matches_icmp, capabilities_.matches_icmp6}), priority);
}

std::shared_ptr<Spreader> Steering::spreader_for(flow::Id id, const std::optional<flow::Rss>& target) {
    if (!target) return nullptr;
    std::vector<std::uint16_t> queues = target->queues;
    if (queues.empty()) {
        queues.resize(std::max<std::size_t>(queues_.size(), 1));
        std::iota(queues.begin(), queues.end(), 0);
    }
    if (const unsigned last = *std::max_element(queues.begin(), queues.end()); last >= queues_.size()) {
        throw Error{EINVAL,
                    format("{}: flow rule {} names queue {}, but the port now has {} receive queues", context_.name(),
                           id, last, queues_.size()),
                    "destroy the rule, or configure more queues"};
    }
    return spreaders_.get({queues, target->types, target->key}, [&] {
        const RssConfig rss{.types = target->types,
                            .key = target->key,
                            .table = detail::rss_table_over(queues, capabilities_.max_rss_table)};
        return backend_.create_spreader(queues_, rss, rss.table.size());
    });
}

void Steering::apply(const detail::PortSetup& setup, const MacAddress& own, std::vector<ReceiveQueue*> queues) {
    const std::lock_guard lock{mutex_};
    if (!started_) {
        queues_ = std::move(queues);
        start_flows();
    }
    if (!queues_.empty()) apply_filter(setup, own);
}

// In their order, so that meanwhile no frame goes to a later rule than its own.
void Steering::start_flows() {
    std::multimap<unsigned, flow::Id> in_order;
    for (const auto& [id, flow] : flows_) in_order.emplace(flow.rule->first.table, id);
    for (const auto& [table, id] : in_order)
        rules_.activate(*flows_.at(id).rule, spreader_for(id, flows_.at(id).target));
    started_ = true;
}

void Steering::apply_filter(const detail::PortSetup& setup, const MacAddress& own) {
    const FilterRules wanted = default_rules(setup, own);
    if (!port_spreader_ || !port_spreader_->update(setup.config.rss)) {
        std::shared_ptr<Spreader> next =
            backend_.create_spreader(queues_, setup.config.rss, capabilities_.max_rss_table);
        clear_filter();
        port_spreader_ = std::move(next);
    }
    // A rule cannot change what it hashes, so it goes first. That is rare, and concerns only tagged group addresses.
    remove_from_filter(
        [&](const Match& match, HashType hashed) { return wanted.contains(match) && wanted.at(match) != hashed; });
    for (const auto& [match, hashed] : wanted) {
        if (!filter_.contains(match)) add_to_filter(match, hashed);
    }
    remove_from_filter([&](const Match& match, HashType /*hashed*/) { return !wanted.contains(match); });
}

void Steering::add_to_filter(const Match& match, HashType hashed) try {
    const Fate fate{.hashed = hashed, .counter = delivered_.common()};
    decltype(filter_) record{{match, {}}};  // made first, so that no rule gets to the card without one
    record.begin()->second = rules_.add(match, "the port's filter", fate, true, port_spreader_);
    filter_.merge(record);
} catch (const flow::RuleError&) {
    throw;
} catch (const Error& error) {
    if (error.code().value() != ENOSPC) throw;
    throw Error{ENOSPC, format("{}: the kernel's steering tables have no room for the port's filter", context_.name()),
                "list fewer addresses or VLANs, or use all-multicast or promiscuous mode"};
}

void Steering::remove_from_filter(const std::function<bool(const Match&, HashType)>& goes) {
    for (auto rule = filter_.begin(); rule != filter_.end();) {
        const bool stays = !goes(rule->first, rule->second->second.fate.hashed);
        if (!stays) rules_.remove(rule->second);
        rule = stays ? std::next(rule) : filter_.erase(rule);
    }
}

void Steering::clear_filter() noexcept {
    for (const auto& [match, rule] : filter_) rules_.remove(rule);
    filter_.clear();
    port_spreader_.reset();
}

void Steering::stop() noexcept {
    const std::lock_guard lock{mutex_};
    clear_filter();
    for (unsigned table = filter_priority * tables_per_priority; table-- > 0;) {
        for (const auto& [id, flow] : flows_) {
            if (flow.rule->first.table == table) RuleSet::deactivate(*flow.rule);
        }
    }
    queues_.clear();
    started_ = false;
}

Steering::Attachment Steering::attach(const flow::Pattern& pattern, unsigned priority, ReceiveQueue& queue,
                                      std::shared_ptr<FlowCounter> counter) {
    const std::lock_guard lock{mutex_};
    const Match match = match_for(pattern, priority);
    const RssConfig one_queue{.types = HashType::none, .key = std::vector<std::uint8_t>(key_bytes), .table = {0}};
    const auto added = rules_.add(match, "a stream's rule", {.counter = std::move(counter)}, true,
                                  backend_.create_spreader({&queue}, one_queue, 1));
    return {&*added, [this, added](RuleSet::Rule* /*unused*/) {
                const std::lock_guard later_lock{mutex_};
                rules_.remove(added);
            }};
}

void Steering::validate(const flow::Rule& rule) {
    const std::lock_guard lock{mutex_};
    const Match match = match_for(rule.pattern, rule.priority);
    rules_.check(match, read_actions(rule, context_).fate.hashed);
}

std::shared_ptr<FlowCounter> Steering::common_counter(Fate::Kind kind) {
    if (kind == Fate::Kind::kernel) return nullptr;
    return kind == Fate::Kind::drop ? dropped_.common() : delivered_.common();
}

void Steering::create(flow::Id id, const flow::Rule& rule) {
    const std::lock_guard lock{mutex_};
    const Match match = match_for(rule.pattern, rule.priority);
    Wishes wishes = read_actions(rule, context_);
    Fate& fate = wishes.fate;
    fate.counter = wishes.counts ? std::make_shared<FlowCounter>(context_) : common_counter(fate.kind);
    fate.needs_counter = wishes.counts;
    if (wishes.counts && fate.kind == Fate::Kind::deliver) delivered_.include(fate.counter);
    Flow* flow = nullptr;
    try {
        flow = &flows_.emplace(id, Flow{{}, std::move(wishes.target)}).first->second;
        flow->rule = rules_.add(match, format("flow rule {}", id), fate, started_,
                                started_ ? spreader_for(id, flow->target) : nullptr);
    } catch (...) {
        if (flow != nullptr) flows_.erase(id);
        delivered_.retire(fate.counter);
        throw;
    }
}

void Steering::destroy(flow::Id id) {
    const std::lock_guard lock{mutex_};
    const RuleSet::Place rule = flows_.at(id).rule;
    const std::shared_ptr<FlowCounter> counter = rule->second.fate.counter;
    rules_.remove(rule);
    flows_.erase(id);
    delivered_.retire(counter);
}

flow::Hits Steering::hits(flow::Id id) {
    const std::lock_guard lock{mutex_};
    return flows_.at(id).rule->second.fate.counter->read();
}

std::uint64_t Steering::delivered() {
    const std::lock_guard lock{mutex_};
    return delivered_.frames();
}

void Steering::outdate_counters() noexcept {
    const std::lock_guard lock{mutex_};
    delivered_.outdate();
}

bool Steering::read_counters(std::size_t most) {
    const std::lock_guard lock{mutex_};
    return delivered_.read_due(most);
}

std::uint64_t Steering::dropped() {
    const std::lock_guard lock{mutex_};
    return dropped_.frames();
}

}  // namespace millrace::mlx5
