// Opening and describing the device; protection domains, memory regions and UARs.
#include <rdma/mlx5_user_ioctl_verbs.h>

#include "engine/clock.hpp"
#include "kernel/context.hpp"

namespace simcard {
namespace {

constexpr std::uint32_t raw_packet_type = 1U << IBV_QPT_RAW_PACKET, most_objects = 1U << limits::log_objects;

mlx5_ib_alloc_ucontext_resp describe_context(std::size_t room) {
    const bool both_clocks = settings().clock != ClockMode::free_running;
    // A larger page would show the program other registers too.
    const bool maps_clock = page_size() <= 4096;
    return {.qp_tab_size = most_objects,
            .bf_reg_size = 2 * Uar::register_size,
            .cache_line_size = 64,
            .max_sq_desc_sz = limits::send_wqe_bytes,
            .max_rq_desc_sz = limits::receive_wqe_bytes,
            .max_send_wqebb = 1U << limits::log_wq_size,
            .max_recv_wr = 1U << limits::log_wq_size,
            .num_ports = 1,
            .comp_mask = (maps_clock ? unsigned{MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET} : 0) |
                         MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_DUMP_FILL_MKEY |
                         (both_clocks ? unsigned{MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_REAL_TIME_TS} : 0),
            .response_length = static_cast<std::uint32_t>(std::min(room, sizeof(mlx5_ib_alloc_ucontext_resp))),
            .cqe_version = 1,
            .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
            .eth_min_inline = static_cast<std::uint8_t>(model().needs_l2_inline ? MLX5_USER_INLINE_MODE_L2
                                                                                : MLX5_USER_INLINE_MODE_NONE),
            .clock_info_versions = 1U << MLX5_IB_CLOCK_INFO_V1,
            .hca_core_clock_offset = clock::free_running_offset,
            .log_uar_size = static_cast<std::uint32_t>(std::countr_zero(page_size())),
            .num_uars_per_page = 1,
            .dump_fill_mkey = null_key};
}

void answer_context(Request& request, std::uint16_t driver_attribute) {
    request.write(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, std::uint32_t{limits::completion_vectors});
    request.write(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, std::uint64_t{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS});
    request.write(driver_attribute, describe_context(request.room(driver_attribute)));
}

void get_context(Request& request) {
    const auto wish = request.read<mlx5_ib_alloc_ucontext_req_v2>(UVERBS_ATTR_UHW_IN);
    const bool devx = (wish.flags & MLX5_IB_ALLOC_UCTX_DEVX) != 0;
    request.trace.field("devx", devx ? 1 : 0);
    kernel_requires(!request.context.is_open(), EINVAL, "the file has a context already");
    kernel_requires(!devx || !settings().deny_devx, EINVAL, "the firmware has user contexts (UCTX_EN) turned off");
    request.context.open(devx);
    answer_context(request, UVERBS_ATTR_UHW_OUT);
}

void query_context(Request& request) { answer_context(request, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX); }

ib_uverbs_query_device_resp describe_device(const Port& port) {
    const auto& [major, minor, patch] = model().firmware;
    const std::uint64_t guid = htobe64(guid_of(port.index));
    return {.fw_ver = std::uint64_t{major} << 32 | std::uint64_t{minor} << 16 | patch,
            .node_guid = guid,
            .sys_image_guid = htobe64(guid_of(port.index & ~1U)),
            .max_mr_size = ~std::uint64_t{0},
            .page_size_cap = ~std::uint64_t{0xfff},
            .vendor_id = 0x2c9,
            .vendor_part_id = pci_device_id(),
            .max_qp = most_objects,
            .max_qp_wr = 1U << limits::log_wq_size,
            .device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RAW_IP_CSUM |
                                IBV_DEVICE_MANAGED_FLOW_STEERING,
            .max_sge = 30,
            .max_sge_rd = 30,
            .max_cq = most_objects,
            .max_cqe = (1U << limits::log_cq_size) - 1,
            .max_mr = most_objects,
            .max_pd = most_objects,
            .max_pkeys = 1,
            .phys_port_cnt = 1};
}

void query_device(Request& request) { request.write(UVERBS_ATTR_CORE_OUT, describe_device(request.context.port)); }

void query_device_extended(Request& request) {
    ib_uverbs_ex_query_device_resp core{.base = describe_device(request.context.port)};
    core.response_length = std::min(sizeof core, request.room(UVERBS_ATTR_CORE_OUT));
    core.timestamp_mask = INT64_MAX;
    core.hca_core_clock = model().clock_khz;
    core.device_cap_flags_ex =
        core.base.device_cap_flags | IB_UVERBS_DEVICE_RAW_SCATTER_FCS | IB_UVERBS_DEVICE_PCI_WRITE_END_PADDING;
    core.rss_caps = {raw_packet_type, most_objects, 1U << limits::log_rqt_size};
    core.max_wq_type_rq = most_objects;
    core.raw_packet_caps =
        IBV_RAW_PACKET_CAP_CVLAN_STRIPPING | IBV_RAW_PACKET_CAP_SCATTER_FCS | IBV_RAW_PACKET_CAP_IP_CSUM;
    request.write(UVERBS_ATTR_CORE_OUT, core);

    mlx5_ib_query_device_resp driver{};
    driver.response_length = std::min(sizeof driver, request.room(UVERBS_ATTR_UHW_OUT));
    driver.tso_caps = {1U << limits::log_tso_bytes, raw_packet_type};
    driver.rss_caps = {MLX5_RX_HASH_INNER | (MLX5_RX_HASH_IPSEC_SPI - 1), MLX5_RX_HASH_FUNC_TOEPLITZ};
    driver.cqe_comp_caps = {limits::session_length, MLX5_IB_CQE_RES_FORMAT_HASH | MLX5_IB_CQE_RES_FORMAT_CSUM};
    if (model().mini_stride_index) driver.cqe_comp_caps.supported_format |= MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX;
    driver.mlx5_ib_support_multi_pkt_send_wqes = MLX5_IB_ALLOW_MPW | (model().enhanced_mpw ? MLX5_IB_SUPPORT_EMPW : 0);
    driver.striding_rq_caps = {6, 13, model().min_log_strides(), 16, raw_packet_type};
    driver.tunnel_offloads_caps = MLX5_IB_TUNNELED_OFFLOADS_VXLAN | MLX5_IB_TUNNELED_OFFLOADS_GRE;
    if (model().parses_more_tunnels())
        driver.tunnel_offloads_caps |= MLX5_IB_TUNNELED_OFFLOADS_MPLS_GRE | MLX5_IB_TUNNELED_OFFLOADS_MPLS_UDP;
    request.write(UVERBS_ATTR_UHW_OUT, driver);
}

void query_port(Request& request) {
    constexpr std::uint8_t one_lane = 1, four_lanes = 2, lanes_of_25g = 32, lanes_of_50g = 64, disabled = 3, linked = 5;
    constexpr unsigned roce_overhead = 96;
    kernel_requires(request.number(UVERBS_ATTR_QUERY_PORT_PORT_NUM) == 1, EINVAL, "each device has just port 1");
    const Port& port = request.context.port;
    ib_uverbs_query_port_resp_ex answer{};
    auto& state = answer.legacy_resp;
    state.max_msg_sz = 1U << 30;
    state.gid_tbl_len = state.pkey_tbl_len = 1;
    state.state = port.link_up() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
    state.phys_state = port.link_up() ? linked : disabled;
    state.max_mtu = state.active_mtu = IBV_MTU_4096;
    while (state.active_mtu > IBV_MTU_256 && (128U << state.active_mtu) + roce_overhead > port.interface.mtu) {
        --state.active_mtu;
    }
    state.active_width = model().speed_mbps < 100'000 ? one_lane : four_lanes;
    state.active_speed = model().speed_mbps > 100'000 ? lanes_of_50g : lanes_of_25g;
    state.link_layer = IBV_LINK_LAYER_ETHERNET;
    state.flags = IB_UVERBS_QPF_GRH_REQUIRED;
    request.write(UVERBS_ATTR_QUERY_PORT_RESP, answer);
}

// Debian 12's headers are older than this method.
constexpr std::uint16_t port_speed_method = 7;

void query_port_speed(Request& request) {
    constexpr std::uint16_t port_attribute = 0, speed_attribute = 1;
    constexpr unsigned unit_mbps = 100;
    kernel_requires(request.number(port_attribute) == 1, EINVAL, "each device has just port 1");
    const bool up = request.context.port.link_up();
    request.write(speed_attribute, std::uint64_t{up ? model().speed_mbps / unit_mbps : 0});
}

// The one GID is the link-local address that the port's first MAC gives.
void query_gid(Request& request) {
    const Port& port = request.context.port;
    kernel_requires(request.number(UVERBS_ATTR_QUERY_GID_ENTRY_PORT) == 1 &&
                        request.number(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX) == 0,
                    EINVAL, "each device has just GID 0 of port 1");
    request.write(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY,
                  ib_uverbs_gid_entry{.gid = {htobe64(0xfe80ULL << 48), htobe64(0xfffe000001ULL + port.index)},
                                      .port_num = 1,
                                      .gid_type = IB_UVERBS_GID_TYPE_ROCE_V2,
                                      .netdev_ifindex = static_cast<std::uint32_t>(port.interface_index)});
}

// No port belongs to an embedded switch, so there is nothing to tell.
void query_switch_port(Request& request) { request.output(MLX5_IB_ATTR_QUERY_PORT); }

void alloc_pd(Request& request) {
    request.reach_firmware();
    Part pd = request.context.driver.make(request.context.command(Op::alloc_pd));
    request.write(UVERBS_ATTR_UHW_OUT, mlx5_ib_alloc_pd_resp{pd.number});
    request.write(UVERBS_ATTR_CORE_OUT, request.give(std::move(pd)));
}

void query_pd(Request& request) {
    request.write(MLX5_IB_ATTR_QUERY_PD_RESP_PDN, request.resource(Kind::pd, MLX5_IB_ATTR_QUERY_PD_HANDLE)->number);
}

/// Returns the handle and the key. With a window, the memory is that.
std::array<std::uint32_t, 2> register_range(Request& request, const ib_uverbs_reg_mr& wish,
                                            std::shared_ptr<DeviceWindow> window) {
    request.trace.field("start", wish.start);
    request.trace.field("length", wish.length);
    request.trace.field("access", wish.access_flags);
    kernel_requires(((wish.start ^ wish.hca_va) & 0xfff) == 0, EINVAL, "the two addresses differ within a page");
    const bool writable = grants_write(wish.access_flags);
    constexpr unsigned log_page = DmaMapping::log_largest_page;
    const auto region = std::make_shared<Resource>(Kind::mkey);
    const auto pd = region->uses.emplace_back(request.context.get(Kind::pd, wish.pd_handle));
    region->window = std::move(window);
    const Pinned& memory =
        region->memory.emplace_back(request.context.port, region->window ? region->window->address() : wish.start,
                                    wish.length, writable, wish.hca_va % (1U << log_page));
    using Key = prm::MkeyContext;
    static std::uint8_t variant = 0;
    const std::size_t octowords = (memory.page_count(log_page) + 1) / 2;
    auto create = new_command<prm::CreateMkey>(Op::create_mkey, 0, 16 * octowords);
    const auto key = create.at(prm::CreateMkey::context);
    key.set(Key::access_mode_1_0, prm::MkeyAccess::pages);
    key.set(Key::lr, true);
    key.set(Key::lw, writable);
    key.set(Key::qpn, 0xffffff);
    key.set(Key::mkey_7_0, variant += 37);
    key.set(Key::pd, pd->number);
    key.set(Key::start_addr, wish.hca_va);
    key.set(Key::len, wish.length);
    key.set(Key::log_page_size, log_page);
    key.set(Key::translations_octword_size, octowords);
    create.set(prm::CreateMkey::translations_octword_actual_size, octowords);
    memory.list_pages(create.bytes().subspan(prm::CreateMkey::size), log_page);
    const std::uint32_t lkey = region->add(request.context.driver.make(create)) << 8 | variant;
    return {request.give(region), lkey};
}

void register_memory(Request& request) {
    const auto wish = request.read<ib_uverbs_reg_mr>(UVERBS_ATTR_CORE_IN);
    const auto [handle, lkey] = register_range(request, wish, DeviceWindow::at(wish.start, wish.length));
    request.write(UVERBS_ATTR_CORE_OUT, std::array{handle, lkey, lkey});
}

void register_dma_buf(Request& request) {
    const ib_uverbs_reg_mr wish{
        .start = request.number(UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
        .length = request.number(UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
        .hca_va = request.number(UVERBS_ATTR_REG_DMABUF_MR_IOVA),
        .pd_handle = static_cast<std::uint32_t>(request.slot(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE)),
        .access_flags = request.read<std::uint32_t>(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS)};
    const int file = request.read<int>(UVERBS_ATTR_REG_DMABUF_MR_FD);
    const auto [handle, lkey] = register_range(request, wish, DeviceWindow::of_dma_buf(file, wish.start, wish.length));
    request.slot(UVERBS_ATTR_REG_DMABUF_MR_HANDLE) = handle;
    request.write(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, lkey);
    request.write(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, lkey);
}

void alloc_uar(Request& request) {
    const std::uint64_t type = request.number(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE);
    request.trace.field("non_cached", type);
    kernel_requires(type == MLX5_IB_UAPI_UAR_ALLOC_TYPE_BF
                        ? !settings().deny_uar_bf
                        : type == MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC && !settings().deny_uar_nc,
                    EOPNOTSUPP, "this mapping type is not available");
    Part uar = request.context.driver.make(request.context.command(Op::alloc_uar));
    const std::uint32_t page = uar.number;
    request.slot(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE) = request.give(std::move(uar));
    request.write(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET,
                  (std::uint64_t{page} << 16 | mmap_uar_command << 8) * page_size());
    request.write(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, page_size());
    request.write(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, page);
}

void alloc_async_events(Request& request) {
    request.slot(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE) = request.context.add_event_file(EventFile::Type::async);
}

constexpr Method device_method_table[]{
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, "get_context", get_context},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, "query_context", query_context},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, "query_port", query_port},
    {UVERBS_OBJECT_DEVICE, port_speed_method, "query_port_speed", query_port_speed},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, "query_gid", query_gid},
    {UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT, "query_switch_port", query_switch_port},
    {write_command, IB_USER_VERBS_CMD_QUERY_DEVICE, "query_device", query_device},
    {write_command, extended | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, "query_device", query_device_extended},
    {write_command, IB_USER_VERBS_CMD_ALLOC_PD, "alloc_pd", alloc_pd},
    {UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, "query_pd", query_pd},
    {UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, "destroy", destroy_method<UVERBS_ATTR_DESTROY_PD_HANDLE>},
    {write_command, IB_USER_VERBS_CMD_REG_MR, "reg_mr", register_memory},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, "reg_dmabuf_mr", register_dma_buf},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, "destroy", destroy_method<UVERBS_ATTR_DESTROY_MR_HANDLE>},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, "alloc_uar", alloc_uar},
    {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, "destroy",
     destroy_method<MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE>},
    {UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, "alloc_async_events", alloc_async_events},
};

}  // namespace

bool grants_write(std::uint64_t access) {
    constexpr std::uint64_t known = 0xff | IB_UVERBS_ACCESS_OPTIONAL_RANGE;
    const bool local = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
    kernel_requires((access & ~known) == 0, EINVAL, "access flags {:#x} are unknown", access);
    kernel_requires(local || (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0, EINVAL,
                    "remote write access needs local write access");
    kernel_requires((access & IBV_ACCESS_ON_DEMAND) == 0, EOPNOTSUPP, "on-demand paging is not modelled");
    return local;
}

std::span<const Method> device_methods() { return device_method_table; }

}  // namespace simcard
