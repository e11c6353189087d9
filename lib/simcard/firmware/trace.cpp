#include "firmware/trace.hpp"

#include <fcntl.h>

#include <algorithm>

#include <millrace/detail/file_descriptor.hpp>

namespace simcard {
namespace {

/// Names the fields of a command, and rubs each out of a copy, so that what nobody named is left over.
class Decoder {
public:
    Decoder(Trace& trace, Bytes in) : trace_{trace}, rest_{in.begin(), in.end()} {}

    /// Later fields lie in a context that starts at this bit.
    void enter(unsigned bit, std::string_view prefix = {}) {
        base_ = bit / 8;
        prefix_ = prefix;
    }
    template <typename Layout, typename T>
    void take(std::string_view name, prm::Field<Layout, T> field) {
        if (base_ + field.byte() + 4 > rest_.size()) return;
        std::uint8_t* word = &rest_[base_ + field.byte()];
        trace_.field(prefix_ + std::string{name}, load32(word) >> field.shift() & field.max());
        store32(word, load32(word) & ~(field.max() << field.shift()));
    }
    template <typename Layout>
    void take(std::string_view name, prm::Wide<Layout> field) {
        const std::span bytes = slice(field.offset / 8, 8);
        if (bytes.size() != 8) return;
        trace_.field(prefix_ + std::string{name}, std::uint64_t{load32(bytes.data())} << 32 | load32(&bytes[4]));
        std::ranges::fill(bytes, 0);
    }
    template <typename Layout>
    void take(std::string_view name, prm::Bytes<Layout> field) {
        take_bytes(name, field.offset / 8, field.count);
    }
    void take_bytes(std::string_view name, std::size_t offset, std::size_t count = SIZE_MAX) {
        trace_.field(name, slice(offset, count));
        std::ranges::fill(slice(offset, count), 0);
    }
    void take_leftovers() {
        for (std::size_t offset = 0; offset + 4 <= rest_.size(); offset += 4) {
            trace_.field(format("word_at_{:#x}", offset), load32(&rest_[offset]));
        }
    }

private:
    std::span<std::uint8_t> slice(std::size_t offset, std::size_t count) {
        const std::span tail = std::span{rest_}.subspan(std::min(base_ + offset, rest_.size()));
        return tail.first(std::min(count, tail.size()));
    }

    Trace& trace_;
    std::vector<std::uint8_t> rest_;
    std::size_t base_ = 0;
    std::string prefix_;
};

// One list gives both the names and the fields.
#define TAKE(...) take_all(decoder, #__VA_ARGS__, __VA_ARGS__)

template <typename... Fields>
void take_all(Decoder& decoder, std::string_view names, Fields... fields) {
    const auto next_name = [&] {
        const std::size_t start = names.find("::") + 2, end = std::min(names.find(',', start), names.size());
        const std::string_view name = names.substr(start, end - start);
        names.remove_prefix(end);
        return name;
    };
    (decoder.take(next_name(), fields), ...);
}

constexpr unsigned context_bit = 0x100;

void decode_wq(Decoder& decoder) {
    using C = prm::WqContext;
    decoder.enter(context_bit + prm::RqContext::wq.offset, "wq.");
    TAKE(C::wq_type, C::wq_signature, C::end_padding_mode, C::page_offset, C::pd, C::uar_page, C::dbr_addr,
         C::log_wq_stride, C::log_wq_pg_sz, C::log_wq_sz, C::dbr_umem_valid, C::wq_umem_valid,
         C::log_wqe_num_of_strides, C::two_byte_shift_en, C::log_wqe_stride_size, C::dbr_umem_id, C::wq_umem_id,
         C::wq_umem_offset, C::log_hairpin_num_packets, C::log_hairpin_data_sz);
    decoder.take_bytes("pages", C::size);
}

void decode_rq(Decoder& decoder) {
    using C = prm::RqContext;
    TAKE(C::rlky, C::delay_drop_en, C::scatter_fcs, C::vsd, C::mem_rq_type, C::state, C::flush_in_error_en, C::hairpin,
         C::ts_format, C::user_index, C::cqn, C::counter_set_id, C::rmpn, C::hairpin_peer, C::hairpin_peer_vhca);
    decode_wq(decoder);
}

void decode_sq(Decoder& decoder) {
    using C = prm::SqContext;
    TAKE(C::rlky, C::cd_master, C::fre, C::flush_in_error_en, C::allow_multi_pkt_send_wqe, C::min_wqe_inline_mode,
         C::state, C::reg_umr, C::allow_swp, C::hairpin, C::non_wire, C::ts_format, C::user_index, C::cqn,
         C::packet_pacing_rate_limit_index, C::tis_lst_sz, C::tis_num_0, C::hairpin_peer, C::hairpin_peer_vhca);
    decode_wq(decoder);
}

void decode_tis(Decoder& decoder) {
    using C = prm::TisContext;
    TAKE(C::lag_tx_port_affinity, C::prio, C::transport_domain);
}

void decode_tir(Decoder& decoder) {
    using C = prm::TirContext;
    using S = prm::HashSelector;
    TAKE(C::disp_type, C::lro_timeout_period_usecs, C::lro_enable_mask, C::lro_max_msg_sz, C::inline_rqn,
         C::rx_hash_symmetric, C::tunneled_offload_en, C::indirect_table, C::rx_hash_fn, C::self_lb_en,
         C::transport_domain, C::rx_hash_toeplitz_key);
    for (const bool inner : {false, true}) {
        decoder.enter(context_bit + (inner ? C::inner : C::outer).offset, inner ? "inner." : "outer.");
        TAKE(S::ipv6, S::udp, S::selected_fields);
    }
}

void decode_rqt(Decoder& decoder) {
    using C = prm::RqtContext;
    TAKE(C::list_q_type, C::rqt_max_size, C::rqt_actual_size);
    decoder.take_bytes("entries", C::size);
}

void decode_cq(Decoder& decoder) {
    using C = prm::CqContext;
    using In = prm::CreateCq;
    decoder.enter(0);
    TAKE(In::cq_umem_offset, In::cq_umem_id, In::cq_umem_valid);
    decoder.take_bytes("pages", In::size);
    decoder.enter(In::context.offset);
    TAKE(C::dbr_umem_valid, C::cqe_sz, C::cc, C::oi, C::cqe_comp_en, C::mini_cqe_res_format, C::cqe_comp_layout,
         C::dbr_umem_id, C::page_offset, C::mini_cqe_res_format_ext, C::log_cq_size, C::uar_page, C::cq_period,
         C::cq_max_count, C::c_eqn, C::log_page_size, C::dbr_addr);
}

void decode_mkey(Decoder& decoder) {
    using C = prm::MkeyContext;
    using In = prm::CreateMkey;
    decoder.enter(0);
    TAKE(In::pg_access, In::mkey_umem_valid, In::translations_octword_actual_size, In::mkey_umem_id,
         In::mkey_umem_offset);
    decoder.take_bytes("entries", In::size);
    decoder.enter(In::context.offset);
    TAKE(C::free, C::umr_en, C::rw, C::rr, C::lw, C::lr, C::access_mode_1_0, C::qpn, C::mkey_7_0, C::pd, C::start_addr,
         C::len, C::translations_octword_size, C::log_page_size);
}

void decode_flow_table(Decoder& decoder) {
    using In = layout::SetFlowTable;
    decoder.enter(0);
    TAKE(In::vport_number, In::table_type, In::table_id, In::reformat_en, In::decap_en, In::goes_on_at_miss, In::level,
         In::log_size, In::table_miss_id);
}

void decode_flow_group(Decoder& decoder) {
    using In = layout::CreateFlowGroup;
    decoder.enter(0);
    TAKE(In::vport_number, In::table_type, In::table_id, In::start_flow_index, In::end_flow_index,
         In::match_criteria_enable, In::match_criteria);
}

void decode_flow_entry(Decoder& decoder) {
    using In = layout::SetFte;
    decoder.enter(0);
    TAKE(In::vport_number, In::table_type, In::table_id, In::flow_index, In::group, In::flow_tag, In::action,
         In::destination_list_size, In::flow_counter_list_size, In::ignore_flow_level, In::pushed_tag,
         In::packet_reformat_id, In::modify_header_id, In::match_value);
    decoder.take_bytes("destinations", In::size);
}

void decode_packet_reformat(Decoder& decoder) {
    using In = prm::AllocPacketReformat;
    decoder.enter(0);
    TAKE(In::reformat_type, In::reformat_data_size);
    decoder.take_bytes("reformat_data", In::data_at);
}

void decode_modify_header(Decoder& decoder) {
    using In = prm::AllocModifyHeader;
    decoder.enter(0);
    TAKE(In::table_type, In::num_of_actions);
    decoder.take_bytes("actions", In::size);
}

void decode_umem(Decoder& decoder) {
    using In = layout::CreateUmem;
    decoder.enter(0);
    TAKE(In::log_page_size, In::page_offset, In::num_of_mtt);
    decoder.take_bytes("pages", In::size);
}

constexpr std::pair<Op, void (*)(Decoder&)> decoders[]{
    {Op::create_mkey, decode_mkey},
    {Op::create_cq, decode_cq},
    {Op::create_tir, decode_tir},
    {Op::modify_tir, decode_tir},
    {Op::create_sq, decode_sq},
    {Op::modify_sq, decode_sq},
    {Op::create_rq, decode_rq},
    {Op::modify_rq, decode_rq},
    {Op::create_tis, decode_tis},
    {Op::create_rqt, decode_rqt},
    {Op::modify_rqt, decode_rqt},
    {Op::create_flow_table, decode_flow_table},
    {Op::modify_flow_table, decode_flow_table},
    {Op::create_flow_group, decode_flow_group},
    {Op::set_flow_table_entry, decode_flow_entry},
    {Op::alloc_packet_reformat_context, decode_packet_reformat},
    {Op::alloc_modify_header_context, decode_modify_header},
    {Op::create_umem, decode_umem},
};

}  // namespace

Trace::Trace(const Port& port, std::string_view asker, unsigned asker_number)
    : port_{port}, enabled_{settings().trace_path[0] != '\0'}, asker_{asker}, asker_number_{asker_number} {}

void Trace::field(std::string_view name, std::uint64_t value) {
    if (enabled_ && value != 0) fields_ += format("{}\"{}\": {}", fields_.empty() ? "" : ", ", name, value);
}

void Trace::field(std::string_view name, Bytes value) {
    if (!enabled_ || std::ranges::all_of(value, [](std::uint8_t byte) { return byte == 0; })) return;
    fields_ += format("{}\"{}\": \"", fields_.empty() ? "" : ", ", name);
    for (const std::uint8_t byte : value) fields_ += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    fields_ += '"';
}

void Trace::command(Bytes in) {
    request_ = name_of(opcode_of(in));
    if (!enabled_) return;
    std::vector<std::uint8_t> without_opcode{in.begin(), in.end()};
    store16(without_opcode.data(), 0);
    Decoder decoder{*this, without_opcode};
    using In = prm::Modify<prm::RqContext>;
    TAKE(In::uid, In::op_mod);
    if (request_.starts_with("MODIFY") && request_.size() <= std::strlen("MODIFY_RQT"))
        TAKE(In::current_state, In::changes);
    if (request_.starts_with("MODIFY") || request_.starts_with("QUERY") || destroys(opcode_of(in))) TAKE(In::number);
    decoder.enter(context_bit);
    for (const auto& [opcode, decode] : decoders) {
        if (opcode == opcode_of(in)) decode(decoder);
    }
    decoder.take_leftovers();
}

void Trace::created(std::uint32_t number) {
    if (enabled_) result_ = format(", \"created\": {}", number);
}

// All the text is the card's own and free of quotes. One appending write keeps the lines of several processes whole.
void Trace::finish(const Refusal* refusal) const {
    if (!enabled_ || board().trace_error != 0) return;
    const std::string outcome = refusal == nullptr
                                    ? result_
                                    : format(", \"errno\": {}, \"status\": {}, \"syndrome\": {}, \"reason\": \"{}\"",
                                             refusal->error, refusal->status, refusal->syndrome, refusal->reason);
    const std::string line = format("{{\"{}\": {}, \"port\": {}, \"request\": \"{}\", \"fields\": {{{}}}{}}}\n", asker_,
                                    asker_number_, port_.index, request_, fields_, outcome);
    const millrace::detail::FileDescriptor file{open(settings().trace_path.data(), O_WRONLY | O_APPEND | O_CLOEXEC)};
    for (std::string_view rest = line; !rest.empty();) {
        const ssize_t count = file ? write(file.get(), rest.data(), rest.size()) : -1;
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) {
            board().trace_error = errno;
            // A file ends with its last whole line.
            const auto partial = static_cast<off_t>(line.size() - rest.size());
            if (partial != 0) std::ignore = ftruncate(file.get(), lseek(file.get(), 0, SEEK_CUR) - partial);
            return;
        }
        rest.remove_prefix(count);
    }
}

}  // namespace simcard
