#include "discovery/arguments.hpp"

#include <algorithm>

#include <millrace/detail/options.hpp>
#include <millrace/detail/text.hpp>

#include "discovery/handle.hpp"

namespace millrace::mlx5 {

namespace {

struct Key {
    std::string_view name;
    std::optional<unsigned> Arguments::*member;
    unsigned most;
};

constexpr unsigned any_length = 65535;

constexpr Key keys[] = {
    {"dv_flow_en", &Arguments::dv_flow_en, 2},
    {"rx_vec_en", &Arguments::rx_vec_en, 1},
    {"rx_count_en", &Arguments::rx_count_en, 1},
    {"rxq_cqe_comp_en", &Arguments::rxq_cqe_comp_en, Arguments::enhanced_layout | 4},
    {"rxq_pkt_pad_en", &Arguments::rxq_pkt_pad_en, 1},
    {"mprq_en", &Arguments::mprq_en, 1},
    {"rxqs_min_mprq", &Arguments::rxqs_min_mprq, 65535},
    {"mprq_log_stride_num", &Arguments::mprq_log_stride_num, 16},
    {"mprq_log_stride_size", &Arguments::mprq_log_stride_size, 16},
    {"mprq_max_memcpy_len", &Arguments::mprq_max_memcpy_len, any_length},
    {"tx_vec_en", &Arguments::tx_vec_en, 1},
    {"tx_db_nc", &Arguments::tx_db_nc, 2},
    {"sq_db_nc", &Arguments::tx_db_nc, 2},
    {"txq_mpw_en", &Arguments::txq_mpw_en, 1},
    {"txqs_min_inline", &Arguments::txqs_min_inline, 65535},
    {"txq_inline_min", &Arguments::txq_inline_min, 256},
    {"txq_inline_max", &Arguments::txq_inline_max, any_length},
    {"txq_inline", &Arguments::txq_inline_max, any_length},
    {"txq_inline_mpw", &Arguments::txq_inline_mpw, any_length},
    {"txq_max_inline_len", &Arguments::txq_inline_mpw, any_length},
    {"lro_timeout_usec", &Arguments::lro_timeout_usec, 65535},
    {"tx_pp", &Arguments::tx_pp, 1'000'000},
    {"tx_burst_bound", &Arguments::tx_burst_bound, UINT32_MAX},
    {"tx_typical_pkt_sz", &Arguments::tx_typical_pkt_sz, any_length},
};

// DPDK's keys that tune what this driver does not have.
constexpr std::string_view meaningless[] = {"allow_duplicate_pattern",
                                            "decap_en",
                                            "dv_esw_en",
                                            "dv_xmeta_en",
                                            "fdb_def_rule_en",
                                            "l3_vxlan_en",
                                            "max_dump_files_num",
                                            "mr_ext_memseg_en",
                                            "mr_mempool_reg_en",
                                            "probe_opt_en",
                                            "reclaim_mem_mode",
                                            "repr_matching_en",
                                            "rxq_cqe_pad_en",
                                            "service_core",
                                            "svc_cycle_time",
                                            "sys_mem_en",
                                            "txq_mem_algn",
                                            "txq_mpw_hdr_dseg_en",
                                            "txqs_max_vec",
                                            "vf_nl_en"};

// DPDK's keys that ask for a feature which this driver lacks. Set to 0, those that are switches ask for nothing.
constexpr std::string_view lacking_switches[] = {"delay_drop", "lacp_by_user"};
constexpr std::string_view lacking[] = {"class", "cmd_fd", "driver", "hp_buf_log_sz", "pd_handle"};

bool among(std::span<const std::string_view> names, std::string_view name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

void apply(Arguments& arguments, const std::string& device, const std::string& name, const std::string& value) {
    std::vector<std::string_view> names;
    for (const Key& key : keys) {
        names.push_back(key.name);
        if (key.name != name) continue;
        arguments.*key.member = detail::parse_number(format("{}: {}", device, name), value, 0, key.most);
        return;
    }
    if (name == "representor") {
        if (value.empty()) throw Error{EINVAL, format("{}: representor has no value", device), "give such as vf[0-3]"};
        arguments.representor = value;
        return;
    }
    if (name == "tx_skew") {
        const bool negative = value.starts_with('-');
        const auto size =
            detail::parse_number(format("{}: {}", device, name), value.substr(negative ? 1 : 0), 0, 1'000'000'000);
        arguments.tx_skew = static_cast<int>(size) * (negative ? -1 : 1);
        return;
    }
    names.insert(names.end(), {"representor", "tx_skew"});
    if (name == "class" && (value == "eth" || value == "net")) return;
    if (among(lacking_switches, name) && value == "0") return;
    if (among(meaningless, name)) return driver_log.notice("{}: {} has no meaning here and is ignored", device, name);
    if (among(lacking, name) || among(lacking_switches, name)) {
        throw Error{ENOTSUP, format("{}: this driver does not support {}={}", device, name, value), "leave it out"};
    }
    throw Error{EINVAL, format("{}: unknown device argument '{}'", device, name), detail::suggest(name, names)};
}

}  // namespace

Arguments::Arguments(const DeviceRequest& request) {
    detail::SingleValues given;
    for (const auto& [name, value] : request.arguments) {
        given.note(format("{}: {}", request.name, name), value);
        apply(*this, request.name, name, value);
        text += format("{}{}={}", text.empty() ? "" : ",", name, value);
    }
    if (rxq_cqe_comp_en && (*rxq_cqe_comp_en & ~enhanced_layout) > 4) {
        throw Error{EINVAL, format("{}: rxq_cqe_comp_en cannot be {}", request.name, *rxq_cqe_comp_en),
                    "give 0 to 4, plus 0x80 for the enhanced layout"};
    }
    if (dv_flow_en == 2U) driver_log.notice("{}: dv_flow_en=2 has no meaning here and works as 1", request.name);
    if (tx_db_nc == 2U) driver_log.notice("{}: tx_db_nc=2 has no meaning here and works as 0", request.name);
}

}  // namespace millrace::mlx5
