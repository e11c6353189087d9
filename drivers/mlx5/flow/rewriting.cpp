#include "flow/rewriting.hpp"

#include <bit>

#include <millrace/detail/flow_driver.hpp>
#include <millrace/detail/flow_rewriting.hpp>

namespace millrace::mlx5 {

namespace {

using flow::Field;
using prm::Modification;
using prm::ModifyField;

constexpr const char* needs_newer_card = "leave it out, or use DevX on a ConnectX-5 or later";

/// Of a field: `width` of its bits, from `low` up.
struct FieldPart {
    ModifyField id;
    unsigned low, width;
};

ModifyField after(ModifyField first, unsigned count) { return ModifyField(static_cast<unsigned>(first) + count); }

prm::View<Modification> append(Rewriting& rewriting, Modification::Type type, ModifyField field) {
    rewriting.modifications.resize(rewriting.modifications.size() + Modification::size);
    const prm::View<Modification> step{std::span{rewriting.modifications}.last(Modification::size)};
    step.set(Modification::action_type, type);
    step.set(Modification::field, field);
    return step;
}

void append_copy(Rewriting& rewriting, ModifyField from, unsigned from_offset, ModifyField to, unsigned to_offset,
                 unsigned length) {
    const auto step = append(rewriting, Modification::copy, from);
    step.set(Modification::offset, from_offset);
    step.set(Modification::length, length % 32);
    step.set(Modification::dst_field, to);
    step.set(Modification::dst_offset, to_offset);
}

class RewritingTranslator {
public:
    RewritingTranslator(const flow::Rule& rule, const Match& match, const SteeringAbilities& card, bool turns_back)
        : rule_{rule}, match_{match}, card_{card}, table_{card.of(rule.table)}, turns_back_{turns_back} {}

    RuleRewriting run() {
        std::optional<std::size_t> last_modifying;
        for (; index_ < rule_.actions.size(); ++index_) {
            const std::size_t before = result_.own.modifications.size();
            std::visit([this](const auto& action) { add(action); }, rule_.actions[index_]);
            if (result_.own.modifications.size() != before) last_modifying = index_;
        }
        if (sets_meta_)
            append_copy(result_.own, after(ModifyField::reg_c_0, meta_register), 0, ModifyField::reg_b, 0, 32);
        const std::size_t count =
            result_.own.modifications.size() / Modification::size + (result_.on_send.empty() ? 0 : 1);
        index_ = last_modifying.value_or(0);
        if (count > table_.max_modifications) {
            refuse(ENOSPC,
                   format("brings the rule to {} modifications, and the card has room for {}", count,
                          table_.max_modifications),
                   "each changes one run of 32 bits at most; move some to another group");
        }
        return std::move(result_);
    }

private:
    enum class Stage : std::uint8_t { start, decap, pop, modify, push, encap };

    [[noreturn]] void refuse(int number, const std::string& cause, const std::string& remedy) const {
        detail::refuse_action(rule_, index_, number, cause, remedy);
    }

    void require_ability(bool able, bool able_elsewhere = false) const {
        if (able) return;
        const bool ingress = rule_.table.direction == Direction::rx;
        if (card_.eswitch != nullptr && !rule_.table.transfer && card_.transfer.has_registers)
            refuse(ENOTSUP, "is left to the switch in switchdev mode", "put it in a transfer rule");
        if (!able_elsewhere || rule_.table.transfer) refuse(ENOTSUP, "is beyond this port", needs_newer_card);
        refuse(
            ENOTSUP, format("cannot be done to {} frames", ingress ? "received" : "sent"),
            ingress ? "put it in an egress rule, or lead to a hairpin on this same port" : "put it in an ingress rule");
    }

    void enter(Stage stage) {
        if (stage < stage_ || (stage == stage_ && stage != Stage::modify)) {
            refuse(ENOTSUP, format("cannot follow {}", name_of(rule_.actions[stage_action_])),
                   "one rule can decapsulate, pop a tag, modify, push a tag and encapsulate, in that order; jump to "
                   "another group for more");
        }
        stage_ = stage;
        stage_action_ = index_;
    }

    // A VLAN tag makes no difference to the other headers, so their changes may stand on either side of a push or pop.
    void touch(Field field) {
        if (field >= Field::meta) return;
        if (field == Field::vlan_id || stage_ == Stage::encap) enter(Stage::modify);
        if (!first_header_change_) first_header_change_ = index_;
    }

    /// Of the frame as decapsulation leaves it.
    std::optional<std::uint32_t> known(prm::Field<prm::MatchHeaders> field) const {
        return match_.exactly(decapsulated_ ? prm::MatchParameters::inner : prm::MatchParameters::outer, field);
    }

    unsigned ip_version() const {
        const auto type = known(prm::MatchHeaders::ethertype);
        return type == ether_type::ipv4   ? 4
               : type == ether_type::ipv6 ? 6
                                          : known(prm::MatchHeaders::ip_version).value_or(0);
    }

    void require_in_pattern(bool present, const char* items) const {
        if (!present)
            refuse(EINVAL, format("needs {} in the pattern{}", items, decapsulated_ ? ", within the tunnel" : ""),
                   "add it");
    }

    Field made_specific(Field field) const {
        if (field == Field::ipv4_dscp)
            require_in_pattern(ip_version() == 4, "ipv4");  // the card has one field for both
        if (field == Field::ipv6_dscp) require_in_pattern(ip_version() == 6, "ipv6");
        if (field == Field::ttl) {
            require_in_pattern(ip_version() != 0, "ipv4 or ipv6");
            return ip_version() == 4 ? Field::ipv4_ttl : Field::ipv6_hop_limit;
        }
        if (field != Field::source_port && field != Field::destination_port) return field;
        const unsigned protocol = known(prm::MatchHeaders::ip_protocol).value_or(0);
        require_in_pattern(protocol == ip_protocol::tcp || protocol == ip_protocol::udp, "tcp or udp");
        if (protocol == ip_protocol::tcp)
            return field == Field::source_port ? Field::tcp_source_port : Field::tcp_destination_port;
        return field == Field::source_port ? Field::udp_source_port : Field::udp_destination_port;
    }

    ModifyField register_for(Field field) const {
        const unsigned tag = static_cast<unsigned>(field) - static_cast<unsigned>(Field::first_tag);
        require_ability(table_.has_registers);
        if (field == Field::meta)
            return rule_.table.direction == Direction::tx ? ModifyField::reg_a
                                                          : after(ModifyField::reg_c_0, meta_register);
        if (tag >= tag_registers)
            refuse(EINVAL, format("names tag {}", tag), format("give 0 to {}", tag_registers - 1));
        return after(ModifyField::reg_c_0, first_tag_register + tag);
    }

    std::vector<FieldPart> parts_of(Field named) {
        using enum ModifyField;
        // In the order of Field. A wider one's parts have ids in a row.
        constexpr ModifyField first_ids[] = {smac_47_16,   dmac_47_16,  ethertype,     first_vid, {},
                                             sipv4,        dipv4,       ip_dscp,       ipv4_ttl,  sipv6_127_96,
                                             dipv6_127_96, ip_dscp,     ipv6_hoplimit, tcp_sport, tcp_dport,
                                             tcp_seq_num,  tcp_ack_num, tcp_flags,     udp_sport, udp_dport};
        static_assert(std::size(first_ids) == static_cast<std::size_t>(Field::ttl));
        require_ability(table_.max_modifications != 0);
        if (named == Field::vlan_priority)
            refuse(ENOTSUP, "can change only the priority of a tag that the rule pushes", "put of_push_vlan before it");
        touch(named);
        const Field field = made_specific(named);
        if (field >= Field::meta) return {{register_for(field), 0, 32}};
        std::vector<FieldPart> parts;
        for (unsigned left = detail::describe(field).width; left != 0; left = parts.back().low) {
            const unsigned width = std::min(left, 32U);
            parts.push_back({after(first_ids[static_cast<std::size_t>(field)], parts.size()), left - width, width});
        }
        return parts;
    }

    void note_written(Field field) {
        sets_meta_ |= field == Field::meta && type_of(rule_.table) == prm::TableType::nic_rx;
        if ((field == Field::ipv6_source || field == Field::ipv6_destination) &&
            known(prm::MatchHeaders::ip_protocol) == ip_protocol::icmpv6)
            refuse(ENOTSUP, "would spoil the checksum of ICMPv6, which the card does not adjust",
                   "send those to a queue");
    }

    Rewriting& where_headers_are_added(bool TableAbilities::*ability) {
        if (turns_back_ && !(table_.*ability) && card_.send.*ability) return result_.on_send;
        require_ability(table_.*ability, card_.send.*ability);
        return result_.own;
    }

    void add(const auto& /*no rewriting*/) {}

    void add(const flow::Mark& mark) {
        if (table_.has_registers && detail::action_in<flow::Jump>(rule_) != nullptr)
            result_.own.set(after(ModifyField::reg_c_0, mark_register), marked_bit | mark.id);
    }

    void add(const flow::Set& set) {
        const unsigned width = detail::describe(set.field).width;
        const flow::Value::Bits all = ~flow::Value::Bits{0} >> (128 - width);
        if ((set.value.bits & set.mask.bits & ~all) != 0)
            refuse(EINVAL, format("has a value of more than {} bits", width), "give one that fits the field");
        if (stage_ == Stage::push && (set.field == Field::vlan_id || set.field == Field::vlan_priority)) {
            const unsigned shift = set.field == Field::vlan_id ? 0 : 13;
            const auto mask = static_cast<std::uint32_t>(set.mask.bits & all) << shift;
            *pushed_ = (*pushed_ & ~mask) | (static_cast<std::uint32_t>(set.value.bits) << shift & mask);
            return;
        }
        note_written(set.field);
        for (const auto [id, low, part_width] : parts_of(set.field)) {
            const auto value = static_cast<std::uint32_t>(set.value.bits >> low);
            for (std::uint64_t mask = static_cast<std::uint32_t>(set.mask.bits >> low) & ~0U >> (32 - part_width);
                 mask != 0;) {
                const unsigned offset = std::countr_zero(mask), length = std::countr_one(mask >> offset);
                result_.own.set(id, value >> offset & ~0U >> (32 - length), offset, length);
                mask = mask >> (offset + length) << (offset + length);
            }
        }
    }

    void add(const flow::Add& addition) {
        using enum ModifyField;
        const FieldPart part = parts_of(addition.field).front();
        if (part.id != ipv4_ttl && part.id != ipv6_hoplimit && part.id != tcp_seq_num && part.id != tcp_ack_num)
            refuse(ENOTSUP, "cannot add to that field",
                   "the card adds only to a TTL, a hop limit and TCP's two numbers");
        append(result_.own, Modification::add, part.id)
            .set(Modification::data, addition.amount & ~0U >> (32 - part.width));
    }

    void add(const flow::Copy& copy) {
        require_ability(table_.has_registers);
        const unsigned from_width = detail::describe(copy.from).width, to_width = detail::describe(copy.to).width;
        const unsigned bits = copy.bits != 0 ? copy.bits : from_width;
        if (std::uint64_t{copy.from_offset} + bits > from_width || std::uint64_t{copy.to_offset} + bits > to_width)
            refuse(EINVAL, "reaches past the end of a field",
                   format("the source has {} bits, and the destination {}", from_width, to_width));
        note_written(copy.to);
        const std::vector<FieldPart> sources = parts_of(copy.from), targets = parts_of(copy.to);
        const auto holding = [](const std::vector<FieldPart>& parts, unsigned bit) {
            return *std::ranges::find_if(parts, [&](const FieldPart& part) { return part.low <= bit; });
        };
        for (unsigned done = 0, length = 0; done < bits; done += length) {
            const unsigned from = copy.from_offset + done, to = copy.to_offset + done;
            const FieldPart source = holding(sources, from), target = holding(targets, to);
            length = std::min({bits - done, source.low + source.width - from, target.low + target.width - to});
            if (copy.from == copy.to && length != bits)
                refuse(ENOTSUP, "cannot copy within one address in several steps", "copy by way of a tag");
            append_copy(result_.own, source.id, from - source.low, target.id, to - target.low, length);
        }
    }

    void add(const flow::PopVlan& /*unused*/) {
        require_ability(table_.pops_vlan, card_.receive.pops_vlan);
        enter(Stage::pop);
        result_.own.pops_vlan = true;
    }

    void add(const flow::PushVlan& push) {
        Rewriting& rewriting = where_headers_are_added(&TableAbilities::pushes_vlan);
        enter(Stage::push);
        if (push.type != ether_type::vlan && push.type != ether_type::qinq)
            refuse(EINVAL, format("has the type {:#06x}", push.type), "give 0x8100 or 0x88a8");
        const std::uint32_t id = push.id.value_or(known(prm::MatchHeaders::vlan_id).value_or(0));
        const std::uint32_t priority = push.priority.value_or(known(prm::MatchHeaders::vlan_priority).value_or(0));
        if (id > 4095 || priority > 7)
            refuse(EINVAL, "has an id or a priority that no tag can have", "give 0 to 4095, and 0 to 7");
        pushed_ = &rewriting.pushed_tag.emplace(std::uint32_t{push.type} << 16 | priority << 13 | id);
    }

    void add(const flow::Decap& decap) {
        constexpr std::size_t untagged = sizeof(EthernetHeader), tagged = untagged + sizeof(VlanHeader);
        const auto ability = decap.ethernet.empty() ? &TableAbilities::decapsulates : &TableAbilities::unwraps_ip;
        require_ability(table_.*ability, card_.receive.*ability);
        if (first_header_change_ && stage_ == Stage::start) {
            stage_action_ = *first_header_change_;
            stage_ = Stage::modify;
        }
        enter(Stage::decap);
        decapsulated_ = true;
        result_.own.decapsulates = decap.ethernet.empty();
        if (decap.ethernet.empty()) return;
        if (decap.ethernet.size() != untagged && decap.ethernet.size() != tagged)
            refuse(EINVAL, format("would put {} bytes before an IP packet", decap.ethernet.size()),
                   "give an Ethernet header, with one tag at most");
        result_.own.reformat = prm::ReformatType::l3_tunnel_to_l2;
        result_.own.header = decap.ethernet;
    }

    void add(const flow::Encap& encap) {
        constexpr std::size_t shortest = sizeof(EthernetHeader) + sizeof(Ipv4Header);
        Rewriting& rewriting = where_headers_are_added(encap.replaces_ethernet ? &TableAbilities::wraps_ip
                                                                               : &TableAbilities::encapsulates);
        enter(Stage::encap);
        if (encap.headers.size() < shortest || encap.headers.size() > card_.max_encap_bytes) {
            refuse(EINVAL, format("has headers of {} bytes", encap.headers.size()),
                   format("give Ethernet, IP and the tunnel's own, of {} bytes at most", card_.max_encap_bytes));
        }
        rewriting.reformat =
            encap.replaces_ethernet ? prm::ReformatType::l2_to_l3_tunnel : prm::ReformatType::l2_to_l2_tunnel;
        rewriting.header = encap.headers;
    }

    // Both copies leave the entry together.
    void add(const flow::Mirror& /*unused*/) {
        using namespace flow;
        const auto later = std::span{rule_.actions}.subspan(index_);
        const auto rewrites = [](const Action& each) {
            return detail::is<Set, Add, Copy, PushVlan, PopVlan, Encap, Decap>(each);
        };
        if (std::ranges::any_of(later, rewrites) || !result_.on_send.empty())
            refuse(ENOTSUP, "cannot copy a frame that is yet to be rewritten",
                   "put it last, or jump to another group for the rewriting");
    }

    const flow::Rule& rule_;
    const Match& match_;
    const SteeringAbilities& card_;
    const TableAbilities& table_;
    const bool turns_back_;
    RuleRewriting result_;
    std::size_t index_ = 0, stage_action_ = 0;
    Stage stage_ = Stage::start;
    std::optional<std::size_t> first_header_change_;
    std::uint32_t* pushed_ = nullptr;
    bool decapsulated_ = false, sets_meta_ = false;
};

}  // namespace

void Rewriting::set(ModifyField field, std::uint32_t value, unsigned offset, unsigned length) {
    const auto step = append(*this, Modification::set, field);
    step.set(Modification::offset, offset);
    step.set(Modification::length, length % 32);
    step.set(Modification::data, value);
}

RuleRewriting translate_rewriting(const flow::Rule& rule, const Match& match, const SteeringAbilities& card,
                                  bool turns_back) {
    return RewritingTranslator{rule, match, card, turns_back}.run();
}

}  // namespace millrace::mlx5
