// Flow tables, their groups and their entries (FTEs). The entry with the lowest index that matches a frame wins.
#pragma once

#include <list>
#include <unordered_map>

#include "engine/spreading.hpp"
#include "packet/match_key.hpp"
#include "packet/rewriting.hpp"

namespace simcard {

/// The ACLs stand between a vport and the switch: egress is out of the switch. The FDB is the switch's own.
enum class TableType : std::uint8_t {
    nic_receive = 0,
    nic_send = 1,
    egress_acl = 2,
    ingress_acl = 3,
    fdb = 4,
    receive_sniffer = 5,
    send_sniffer = 6,
};
inline constexpr unsigned table_types = 7;
inline constexpr std::uint16_t uplink_vport = 0xffff;

class FlowTable;
class FlowGroup;

struct PacketReformat : ObjectOf<Kind::packet_reformat> {
    using ObjectOf::ObjectOf;
    prm::ReformatType type{};
    std::vector<std::uint8_t> header;
};

struct ModifyHeader : ObjectOf<Kind::modify_header> {
    using ObjectOf::ObjectOf;
    TableType table_type{};
    std::vector<Modification> steps;
};

struct Rewrites {
    void apply(Rewriter& frame) const;

    bool decapsulates = false, pops_tag = false;
    std::optional<std::uint32_t> pushed_tag;
    std::shared_ptr<PacketReformat> reformat;
    std::shared_ptr<ModifyHeader> modification;
};

struct FlowEntry {
    std::uint32_t index = 0, tag = 0;
    bool drops = false;
    std::vector<std::shared_ptr<Tir>> tirs;
    std::vector<std::uint16_t> vports;
    std::vector<std::shared_ptr<FlowTable>> tables;
    /// It keeps its bulk.
    std::shared_ptr<FlowCounters::Count> counter;
    std::unique_ptr<Rewrites> rewrites;
};

class FlowTable : public ObjectOf<Kind::flow_table> {
public:
    FlowTable(Owner owner, TableType table_type, unsigned table_level, unsigned log_size);
    ~FlowTable() override;

    const FlowEntry* find(const MatchKey& key) const;
    /// Null if no group has that index.
    FlowGroup* group_at(std::uint32_t index) const;

    const TableType type;
    const unsigned level;
    const std::uint32_t size;
    bool may_reformat = false, may_decapsulate = false;
    std::shared_ptr<FlowTable> miss;

private:
    friend class FlowGroup;
    struct TextHash : std::hash<std::string_view> {
        using is_transparent = void;
    };
    /// The entries of all groups with one mask, so that a frame takes one look-up for each mask.
    struct Mask {
        MatchKey bits;
        std::vector<unsigned> words;  // those of `bits` that are not zero
        std::unordered_multimap<std::string, const FlowEntry*, TextHash, std::equal_to<>> entries;
        unsigned groups = 0;

        std::string_view apply(const MatchKey& key, MatchKey& scratch) const;
    };

    std::list<Mask> masks_;
    std::map<std::uint32_t, FlowGroup*> groups_;  // by last index
};

/// A run of a table's indices, for entries of one mask.
class FlowGroup : public ObjectOf<Kind::flow_group> {
public:
    FlowGroup(Owner owner, std::shared_ptr<FlowTable> own_table, std::uint32_t first_index, std::uint32_t last_index,
              const MatchKey& mask);
    ~FlowGroup() override;

    bool holds_anything() const override { return !entries_.empty(); }
    bool has(std::uint32_t index) const { return entries_.contains(index); }
    /// In place of any entry with its index. Refuses a value that another has.
    void set(FlowEntry&& entry, const MatchKey& value);
    void remove(std::uint32_t index);

    const std::shared_ptr<FlowTable> table;
    const std::uint32_t first, last;

private:
    std::list<FlowTable::Mask>::iterator mask_;
    std::unordered_map<std::uint32_t, std::pair<FlowEntry, std::string>> entries_;
};

}  // namespace simcard
