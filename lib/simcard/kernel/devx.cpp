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

bool is_among(std::span<const std::uint16_t> opcodes, const Command& command) {
    return std::ranges::find(opcodes, static_cast<std::uint16_t>(command.opcode())) != opcodes.end();
}

void require_devx(const Request& request) {
    kernel_requires(request.context.devx, EINVAL, "the context was opened without DevX");
}

void require_allowed(bool allowed, const Command& command, const char* entry_point) {
    kernel_requires(allowed, EINVAL, "the kernel does not pass opcode {:#x} as a {} command", command.opcode(),
                    entry_point);
}

/// Calls `check` for the kernel's part and `run` for the firmware's, whose refusal also goes into the reply.
template <typename Check, typename Run>
void pass_command(Request& request, std::uint16_t in_id, std::uint16_t out_id, Check check, Run run) {
    kernel_requires(request.bytes(in_id).size() >= prm::Command::size && request.room(out_id) >= prm::Reply::size,
                    EINVAL, "a command and its reply have at least 16 bytes each");
    std::vector<std::uint8_t> reply(request.room(out_id));
    const Command command{request.context.owner(), request.bytes(in_id), reply, !settings().deny_net_raw};
    request.trace.command(command.in);
    check(command);
    try {
        firmware_requires(!board().faults.strikes(Fault::command, request.context.function.port.index),
                          prm::Status::no_resources, "a command fault struck");
        run(command);
    } catch (const Refusal& refusal) {
        const prm::View<prm::Reply> answer{request.output(out_id)};
        answer.set(prm::Reply::status, refusal.status);
        answer.set(prm::Reply::syndrome, refusal.syndrome);
        throw;
    }
    std::ranges::copy(reply, request.output(out_id).begin());
}

void general_command(Request& request) {
    const auto check = [&](const Command& command) {
        if (!is_among(allowed_without_devx, command)) require_devx(request);
        kernel_requires(!settings().deny_devx, EOPNOTSUPP, "the firmware has user contexts (UCTX_EN) turned off");
        const auto opcode = static_cast<std::uint16_t>(command.opcode());
        require_allowed(is_among(allowed_general, command) || (opcode >= general_range[0] && opcode < general_range[1]),
                        command, "general");
    };
    pass_command(request, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, check, run_general_command);
}

void create_command(Request& request) {
    require_devx(request);
    pass_command(
        request, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT,
        [](const Command& command) { require_allowed(is_among(allowed_create, command), command, "create"); },
        [&](const Command& command) {
            request.slot(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE) = request.give(create_object(command));
        });
}

// A queue pair's handle stands for each of its parts.
Object* part_of(Object& object, Kind kind) {
    if (object.kind != Kind::qp) return object.kind == kind ? &object : nullptr;
    const auto& pair = static_cast<QueuePair&>(object);
    switch (kind) {
        case Kind::rq: return pair.rq.get();
        case Kind::sq: return pair.sq.get();
        case Kind::tir: return pair.tir.get();
        case Kind::tis: return pair.sq ? pair.sq->spec.tis.get() : nullptr;
        default: return nullptr;
    }
}

// Modify and query number their attributes alike.
void object_command(Request& request, std::span<const Addressed> allowed, const char* entry_point,
                    void (*run)(const Command&, Object&)) {
    require_devx(request);
    Object* target = nullptr;
    const auto check = [&](const Command& command) {
        const auto found = std::ranges::find(allowed, static_cast<std::uint16_t>(command.opcode()), &Addressed::opcode);
        require_allowed(found != allowed.end(), command, entry_point);
        Object& held = *request.context.object(request.slot(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE));
        target = part_of(held, found->kind);
        const std::uint32_t number_mask = found->kind == Kind::flow_counter ? ~0U : 0xffffff;
        kernel_requires(target != nullptr && command.in.size() >= found->number_offset + 4 &&
                            (load32(&command.in[found->number_offset]) & number_mask) == target->number,
                        EINVAL, "the command does not name {}, whose handle came with it", held.name());
    };
    pass_command(request, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT, check,
                 [&](const Command& command) { run(command, *target); });
}

void modify_command(Request& request) {
    request.context.function.note_command();
    object_command(request, allowed_modify, "modify", modify_object);
}

void query_command(Request& request) { object_command(request, allowed_query, "query", query_object); }

void query_event_queue(Request& request) {
    const auto vector = request.read<std::uint32_t>(MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC);
    kernel_requires(vector < limits::completion_vectors, ENOENT, "there is no completion vector {}", vector);
    request.write(MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, first_event_queue + vector);
}

void register_umem(Request& request) {
    require_devx(request);
    const std::uint64_t address = request.number(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
    const std::uint64_t length = request.number(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
    const std::uint64_t access = request.number(MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS);
    request.trace.field("start", address);
    request.trace.field("length", length);
    request.trace.field("access", access);
    kernel_requires(!request.has(MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD), EOPNOTSUPP, "dma-buf memory is not modelled");
    const auto umem = std::make_shared<Umem>(request.context.owner(), address, length, grants_write(access));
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
    constexpr std::uint16_t completion = 0, cq_error = 4, port_change = 9;
    require_devx(request);
    CompletionQueue::Subscriber subscriber{
        .file = request.context.event_file(request.slot(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE)),
        .cookie = request.number(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE)};
    if (request.has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM)) {
        const int counter = fcntl(request.read<int>(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM), F_DUPFD_CLOEXEC, 0);
        kernel_requires(counter >= 0, EBADF, "the eventfd is not open");
        subscriber.counter = std::make_shared<millrace::detail::FileDescriptor>(counter);
    }
    Object* object = request.has(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE)
                         ? request.context.object(request.slot(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE)).get()
                         : nullptr;
    const Bytes events = request.bytes(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);
    for (std::size_t at = 0; at + 2 <= events.size(); at += 2) {
        const std::uint16_t event = events[at] | events[at + 1] << 8;
        const bool on_cq = object != nullptr && object->kind == Kind::cq && (event == completion || event == cq_error);
        kernel_requires(on_cq || (object == nullptr && event == port_change), EINVAL,
                        "event {:#x} is not modelled for this object", event);
        subscriber.errors = event == cq_error;
        (on_cq ? static_cast<CompletionQueue*>(object)->subscribers : request.context.port_subscribers)
            .push_back(subscriber);
    }
}

constexpr Method methods[]{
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
    {MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC, "alloc_event_channel",
     alloc_event_channel},
    {MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD, MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC, "alloc_command_channel",
     alloc_command_channel},
};

}  // namespace

std::span<const Method> devx_methods() { return methods; }

}  // namespace simcard
