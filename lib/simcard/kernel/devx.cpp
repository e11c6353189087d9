// The kernel's DevX layer: which firmware commands may pass through which entry point, umems and event channels.
#include <fcntl.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include <algorithm>

#include "kernel/context.hpp"

namespace simcard {
namespace {

// The opcodes that Linux 6.12 lets through. The firmware here models only some of them.
constexpr std::uint16_t allowed_without_devx[]{0x100, 0x740, 0x752, 0x762};
constexpr std::uint16_t allowed_general[]{0x100, 0x101, 0x10a, 0x740, 0x750, 0x752, 0x754, 0x760, 0x762,
                                          0x76f, 0x770, 0x80a, 0x80d, 0x822, 0x824, 0x826, 0x842};
constexpr std::uint16_t general_range[]{0xb00, 0xd00};
constexpr std::uint16_t allowed_create[]{0x200, 0x400, 0x500, 0x600, 0x700, 0x705, 0x710, 0x717, 0x771, 0x782,
                                         0x800, 0x806, 0x80e, 0x816, 0x827, 0x829, 0x900, 0x904, 0x908, 0x90c,
                                         0x912, 0x916, 0x930, 0x933, 0x936, 0x939, 0x93d, 0x940, 0xa00};

/// A modify or query command must name the object whose handle comes with it.
struct Addressed {
    std::uint16_t opcode;
    Kind kind;
    unsigned number_offset = 8;
};
constexpr Addressed allowed_modify[]{{0x403, Kind::cq}, {0x901, Kind::tir}, {0x905, Kind::sq},
                                     {0x909, Kind::rq}, {0x913, Kind::tis}, {0x917, Kind::rqt}};
constexpr Addressed allowed_query[]{{0x201, Kind::mkey}, {0x402, Kind::cq},  {0x773, Kind::queue_counter, 28},
                                    {0x903, Kind::tir},  {0x907, Kind::sq},  {0x90b, Kind::rq},
                                    {0x915, Kind::tis},  {0x919, Kind::rqt}, {0x93b, Kind::flow_counter, 28}};

bool is_among(std::span<const std::uint16_t> opcodes, Bytes command) {
    return std::ranges::find(opcodes, load16(command.data())) != opcodes.end();
}

void require_devx(const Request& request) {
    kernel_requires(request.context.uid() != 0, EINVAL, "the context was opened without DevX");
}

void require_allowed(bool allowed, Bytes command, const char* entry_point) {
    kernel_requires(allowed, EINVAL, "the kernel does not pass opcode {:#x} as a {} command", opcode_of(command),
                    entry_point);
}

/// The program's command, as the kernel's own copy with the context's uid.
std::vector<std::uint8_t> take_command(Request& request, std::uint16_t in_id, std::uint16_t out_id) {
    const Bytes given = request.bytes(in_id);
    kernel_requires(given.size() >= prm::Command::size && request.room(out_id) >= prm::Reply::size, EINVAL,
                    "a command and its reply have at least 16 bytes each");
    request.trace.command(given);
    std::vector<std::uint8_t> command{given.begin(), given.end()};
    store16(&command[2], request.context.uid());
    return command;
}

/// The firmware's refusal, too, goes into the reply.
Bytes pass_command(const Request& request, Bytes command, std::uint16_t out_id) {
    const std::span reply = request.output(out_id);
    suffer(Fault::command, request.context.port, reply);
    request.context.driver.run(command, reply);
    return reply;
}

void general_command(Request& request) {
    const auto command = take_command(request, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT);
    if (!is_among(allowed_without_devx, command)) require_devx(request);
    kernel_requires(!settings().deny_devx, EOPNOTSUPP, "the firmware has user contexts (UCTX_EN) turned off");
    const std::uint16_t opcode = load16(command.data());
    require_allowed(is_among(allowed_general, command) || (opcode >= general_range[0] && opcode < general_range[1]),
                    command, "general");
    pass_command(request, command, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT);
}

// Whatever the program says, its rings and keys lie in umems. It never gets to name an address on the bus.
void confine_to_umems(const Driver& driver, std::span<std::uint8_t> command) {
    if (command.size() < prm::CreateCq::size) return;  // which the firmware refuses
    const Op opcode = opcode_of(command);
    if (opcode == Op::create_cq) {
        const prm::View<prm::CreateCq> create{command};
        const auto context = create.at(prm::CreateCq::context);
        create.set(prm::CreateCq::cq_umem_valid, true);
        context.set(prm::CqContext::dbr_umem_valid, true);
        kernel_requires(driver.is_completion_eq(context.get(prm::CqContext::c_eqn)), ENOENT,
                        "there is no event queue {}; even a polled CQ needs one", context.get(prm::CqContext::c_eqn));
    } else if (opcode == Op::create_rq || opcode == Op::create_rmp || opcode == Op::create_sq) {
        using Create = prm::Create<prm::RqContext>;
        const auto wq = prm::View<Create>{command}.at(Create::context).at(prm::RqContext::wq);
        wq.set(prm::WqContext::wq_umem_valid, true);
        wq.set(prm::WqContext::dbr_umem_valid, true);
    } else if (opcode == Op::create_mkey) {
        prm::View<prm::CreateMkey>{command}.set(prm::CreateMkey::mkey_umem_valid, true);
    }
}

void create_command(Request& request) {
    constexpr std::uint16_t out_id = MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT;
    require_devx(request);
    auto command = take_command(request, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, out_id);
    // The firmware has one more, which Linux lets programs send. It would need to undo that.
    const bool undoable = opcode_of(command) != Op::set_l2_table_entry &&
                          (opcode_of(command) != Op::set_flow_table_entry || load16(&command[6]) == 0);
    require_allowed(is_among(allowed_create, command) && undoable, command, "create");
    confine_to_umems(request.context.driver, command);
    const Bytes reply = pass_command(request, command, out_id);
    const std::uint32_t handle = request.give(request.context.driver.adopt(command, reply));
    if (opcode_of(command) == Op::alloc_flow_counter)
        request.context.resource(handle)->bulk_size = command[15] * prm::AllocFlowCounter::counters_in_a_unit;
    request.slot(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE) = handle;
}

// Modify and query number their attributes alike. A queue pair's handle stands for each of its parts.
void object_command(Request& request, std::span<const Addressed> allowed, const char* entry_point) {
    constexpr std::uint16_t out_id = MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT;
    require_devx(request);
    const auto command = take_command(request, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, out_id);
    const auto found = std::ranges::find(allowed, load16(command.data()), &Addressed::opcode);
    require_allowed(found != allowed.end(), command, entry_point);
    const Resource& held = *request.context.resource(request.slot(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE));
    const std::uint32_t number = held.part(found->kind), mask = found->kind == Kind::flow_counter ? ~0U : 0xffffff;
    kernel_requires(number != 0 && command.size() >= found->number_offset + 4 &&
                        (load32(&command[found->number_offset]) & mask) == number,
                    EINVAL, "the command does not name {}, whose handle came with it", held.name());
    pass_command(request, command, out_id);
}

void modify_command(Request& request) { object_command(request, allowed_modify, "modify"); }

void query_command(Request& request) { object_command(request, allowed_query, "query"); }

void query_event_queue(Request& request) {
    const auto vector = request.read<std::uint32_t>(MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC);
    kernel_requires(vector < limits::completion_vectors, ENOENT, "there is no completion vector {}", vector);
    request.write(MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, request.context.driver.completion_eq(vector));
}

void register_umem(Request& request) {
    require_devx(request);
    const std::uint64_t address = request.number(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
    const std::uint64_t length = request.number(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
    const std::uint64_t access = request.number(MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS);
    request.trace.field("start", address);
    request.trace.field("length", length);
    request.trace.field("access", access);
    kernel_requires(!request.has(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD), EOPNOTSUPP,
                    "a dma-buf is not modelled as a umem");
    using In = layout::CreateUmem;
    const bool writable = grants_write(access);
    const auto umem = std::make_shared<Resource>(Kind::umem);
    const std::uint64_t lead = address % (1U << prm::log_adapter_page);
    const Pinned& memory = umem->memory.emplace_back(request.context.port, address, length, writable, lead);
    // The firmware learns no length, so a larger page must be filled.
    const unsigned log_page = std::clamp<unsigned>(lead == 0 ? std::countr_zero(length) : 0, prm::log_adapter_page,
                                                   DmaMapping::log_largest_page);
    auto create = request.context.command<In>(Op::create_umem, 8 * memory.page_count(log_page));
    create.set(In::log_page_size, log_page - prm::log_adapter_page);
    create.set(In::page_offset, lead);
    create.set(In::num_of_mtt, memory.page_count(log_page));
    memory.list_pages(create.bytes().subspan(In::size), log_page,
                      PageList::readable | (writable ? PageList::writable : 0));
    umem->add(request.context.driver.make(create));
    request.slot(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE) = request.give(umem);
    request.write(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem->number);
}

void alloc_event_channel(Request& request) {
    const bool omit = (request.number(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS) &
                       MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA) != 0;
    request.slot(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE) =
        request.context.add_event_file(omit ? EventFile::Type::devx_without_data : EventFile::Type::devx);
}

// The channel for answers to asynchronous queries. The queries themselves are not modelled, so it stays silent.
void alloc_command_channel(Request& request) {
    request.slot(MLX5_IB_ATTR_DEVX_ASYNC_CMD_FD_ALLOC_HANDLE) = request.context.add_event_file(EventFile::Type::devx);
}

void subscribe(Request& request) {
    require_devx(request);
    Subscriber subscriber{.file = request.context.event_file(request.slot(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE)),
                          .cookie = request.number(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE)};
    if (request.has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM)) {
        const int counter = fcntl(request.read<int>(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM), F_DUPFD_CLOEXEC, 0);
        kernel_requires(counter >= 0, EBADF, "the eventfd is not open");
        subscriber.counter = std::make_shared<millrace::detail::FileDescriptor>(counter);
    }
    const bool has_object = request.has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE);
    const auto cq =
        has_object ? request.resource<CqResource>(Kind::cq, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE) : nullptr;
    const Bytes events = request.bytes(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);
    for (std::size_t at = 0; at + 2 <= events.size(); at += 2) {
        const std::uint16_t event = events[at] | events[at + 1] << 8;
        kernel_requires(cq ? event == Event::completion || event == Event::cq_error : event == Event::port_change,
                        EINVAL, "event {:#x} is not modelled for this object", event);
        subscriber.errors = event == Event::cq_error;
        cq ? cq->subscribe(subscriber) : request.context.port_subscribers.push_back(subscriber);
    }
}

void alloc_rate_limit(Request& request) {
    require_devx(request);
    kernel_requires(model().paces, EPROTONOSUPPORT, "the card has no packet pacing");
    const bool dedicated = request.number(MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS) != 0;
    const auto handle = std::make_shared<Resource>(Kind::rate_limit);
    request.reach_firmware();
    const auto entry =
        request.context.driver.rates.add(request.read<RateTable::Context>(MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX), dedicated);
    handle->number = handle->uses.emplace_back(entry)->number;
    request.slot(MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE) = request.give(handle);
    request.write(MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX, static_cast<std::uint16_t>(entry->number));
}

constexpr Method devx_method_table[]{
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, "devx_general", general_command},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN, "query_eqn", query_event_queue},
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT, "subscribe_event", subscribe},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, "devx_create", create_command},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, "devx_modify", modify_command},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, "devx_query", query_command},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, "destroy",
     destroy_method<MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE>},
    {MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, "reg_umem", register_umem},
    {MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG, "destroy",
     destroy_method<MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE>},
    {MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_ALLOC, "alloc_rate_limit", alloc_rate_limit},
    {MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_DESTROY, "destroy", destroy_method<MLX5_IB_ATTR_PP_OBJ_DESTROY_HANDLE>},
    {MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC, "alloc_event_channel",
     alloc_event_channel},
    {MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD, MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC, "alloc_command_channel",
     alloc_command_channel},
};

}  // namespace

std::span<const Method> devx_methods() { return devx_method_table; }

}  // namespace simcard
