// An open uverbs device: the handles that a program holds, and the requests that it makes.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "firmware/trace.hpp"

namespace simcard {

/// A raw-packet queue pair: the firmware objects that the kernel makes for it.
struct QueuePair : ObjectOf<Kind::qp> {
    using ObjectOf::ObjectOf;
    ~QueuePair() override { function.loopback_requests -= wants_loopback ? 1 : 0; }

    std::shared_ptr<ProtectionDomain> pd;
    std::shared_ptr<SendQueue> sq;
    std::shared_ptr<ReceiveQueue> rq;
    std::shared_ptr<Tir> tir;
    ibv_qp_state state = IBV_QPS_RESET;
    QueueState known_rq_state = QueueState::reset, known_sq_state = QueueState::reset;  // to the kernel
    ib_uverbs_qp_cap sizes{};
    bool wants_loopback = false;
};

class Context {
public:
    Context(Function& own_function, std::uint32_t own_uid);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();

    void ioctl(ib_uverbs_ioctl_hdr& header);
    /// Tells the program of a change of link, or that the card has gone.
    void announce(ibv_event_type event);

    /// What GET_CONTEXT does. Until then the file can do nothing else.
    void open(bool with_devx);
    std::uint32_t add(std::shared_ptr<Object> object);
    const std::shared_ptr<Object>& object(std::uint64_t handle) const;
    template <typename T>
    std::shared_ptr<T> get(std::uint64_t handle) const {
        const auto& found = object(handle);
        kernel_requires(found->kind == T::object_kind, EINVAL, "handle {} is {}, not a {}", handle, found->name(),
                        name_of(T::object_kind));
        return std::static_pointer_cast<T>(found);
    }
    void destroy(std::uint64_t handle);

    /// Returns the program's descriptor.
    int add_event_file(EventFile::Type type);
    std::shared_ptr<EventFile> event_file(std::int64_t fd) const;

    Owner owner() const { return {function, uid}; }

    Function& function;
    const std::uint32_t uid;
    bool is_open = false, devx = false;
    std::shared_ptr<TransportDomain> domain;  // of the queues that the kernel makes
    std::vector<CompletionQueue::Subscriber> port_subscribers;

private:
    std::map<std::uint32_t, std::shared_ptr<Object>> handles_;
    std::uint32_t next_handle_ = 0;
    std::vector<std::shared_ptr<EventFile>> event_files_;
};

/// One ioctl. A write command inside one has its arguments in CORE_IN and its answer in CORE_OUT.
class Request {
public:
    Request(Context& own_context, ib_uverbs_ioctl_hdr& header)
        : context{own_context}, trace{context.function.port, {}}, attributes_{header.attrs, header.num_attrs} {}

    bool has(std::uint16_t id) const { return find(id) != nullptr; }
    /// Empty if absent.
    Bytes bytes(std::uint16_t id) const;
    /// Zero-filled where the program gave less, as the kernel does.
    template <typename T>
    T read(std::uint16_t id) const {
        T value{};
        const Bytes given = bytes(id);
        if (!given.empty()) std::memcpy(&value, given.data(), std::min(given.size(), sizeof value));
        return value;
    }
    std::uint64_t number(std::uint16_t id) const { return read<std::uint64_t>(id); }
    /// A handle or a file descriptor, in either direction.
    __u64& slot(std::uint16_t id) const;
    template <typename T>
    std::shared_ptr<T> object(std::uint16_t id) const {
        return context.get<T>(slot(id));
    }

    /// Zeroed, and marked as written. Empty if absent.
    std::span<std::uint8_t> output(std::uint16_t id) const;
    std::size_t room(std::uint16_t id) const { return has(id) ? find(id)->len : 0; }
    template <typename T>
    void write(std::uint16_t id, const T& value) const {
        const std::span to = output(id);
        if (!to.empty()) std::memcpy(to.data(), &value, std::min(to.size(), sizeof value));
    }
    /// Gives the program a handle to a new object.
    std::uint32_t give(std::shared_ptr<Object> created);
    /// To be called by whatever makes the kernel send a firmware command.
    void reach_firmware() const;

    Context& context;
    Trace trace;

private:
    ib_uverbs_attr* find(std::uint16_t id) const;
    std::span<ib_uverbs_attr> attributes_;
};

struct Method {
    std::uint16_t object;
    std::uint32_t method;  // or a write command's number
    std::string_view name;
    void (*run)(Request&);
};
inline constexpr std::uint16_t write_command = 0xffff;
inline constexpr std::uint32_t extended = IB_USER_VERBS_CMD_FLAG_EXTENDED;

std::span<const Method> device_methods();
std::span<const Method> devx_methods();
std::span<const Method> queue_methods();
std::span<const Method> flow_methods();

/// The method for any object whose handle is attribute `Id`.
template <std::uint16_t Id>
void destroy_method(Request& request) {
    request.trace.field(name_of(request.context.object(request.slot(Id))->kind),
                        request.context.object(request.slot(Id))->number);
    request.context.destroy(request.slot(Id));
}

void require_net_raw();
/// Checks the access flags of a registration.
bool grants_write(std::uint64_t access);

/// Offsets for mmap are page numbers with a command in the second byte. This one has a UAR's number above it.
inline constexpr unsigned mmap_uar_command = 9;

}  // namespace simcard
