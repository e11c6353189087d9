// An open uverbs device: the handles that a program holds, and the requests that it makes.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "firmware/trace.hpp"
#include "kernel/driver.hpp"

namespace simcard {

class Context {
public:
    explicit Context(Driver& own_driver) : driver{own_driver}, port{driver.function.port} {}
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();  // NOLINT(bugprone-exception-escape): only a fault of the simulator throws

    void ioctl(ib_uverbs_ioctl_hdr& header);
    void announce_link(const Event& event) const;
    void announce_removal();

    /// What GET_CONTEXT does. Until then the file can do nothing else.
    void open(bool with_devx);
    std::uint32_t add(std::shared_ptr<Resource> resource);
    const std::shared_ptr<Resource>& resource(std::uint64_t handle) const;
    template <typename T = Resource>
    std::shared_ptr<T> get(Kind kind, std::uint64_t handle) const {
        const auto& found = resource(handle);
        auto wanted = std::dynamic_pointer_cast<T>(found);
        kernel_requires(found->kind == kind && wanted, EINVAL, "handle {} is {}, not the kind of {} that is needed",
                        handle, found->name(), name_of(kind));
        return wanted;
    }
    bool has_uar(std::uint32_t page) const;
    void destroy(std::uint64_t handle);

    /// Returns the program's descriptor.
    int add_event_file(EventFile::Type type);
    std::shared_ptr<EventFile> event_file(std::int64_t fd) const;

    /// A command on the program's behalf.
    template <typename Layout = prm::Command>
    prm::Buffer<Layout> command(Op opcode, std::size_t extra = 0) const {
        return new_command<Layout>(opcode, uid(), extra);
    }
    /// Without DevX, the program's objects are the kernel's as far as the firmware knows.
    std::uint32_t uid() const { return user_context_ ? user_context_->number : 0; }
    bool is_open() const { return domain_.has_value(); }
    /// Of the queues that the kernel makes.
    std::uint32_t transport_domain() const { return domain_->number; }

    Driver& driver;
    Port& port;
    std::vector<Subscriber> port_subscribers;

private:
    void release(std::uint32_t handle);
    void post_async(ibv_event_type event, std::uint64_t element) const;

    std::optional<Part> user_context_, domain_;
    std::map<std::uint32_t, std::shared_ptr<Resource>> handles_;
    std::uint32_t next_handle_ = 0;
    std::vector<std::shared_ptr<EventFile>> event_files_;
};

/// One ioctl. A write command inside one has its arguments in CORE_IN and its answer in CORE_OUT.
class Request {
public:
    Request(Context& own_context, ib_uverbs_ioctl_hdr& header)
        : context{own_context},
          trace{context.port, "pid", static_cast<unsigned>(getpid())},
          attributes_{header.attrs, header.num_attrs} {}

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
    template <typename T = Resource>
    std::shared_ptr<T> resource(Kind kind, std::uint16_t id) const {
        return context.get<T>(kind, slot(id));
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
    std::uint32_t give(std::shared_ptr<Resource> created);
    /// The same, for one that is just a firmware object.
    std::uint32_t give(Part part);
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
    const Resource& doomed = *request.context.resource(request.slot(Id));
    request.trace.field(name_of(doomed.kind), doomed.number);
    request.context.destroy(request.slot(Id));
}

void require_net_raw();
/// Checks the access flags of a registration.
bool grants_write(std::uint64_t access);

/// Offsets for mmap are page numbers with a command in the second byte. This one has a UAR's number above it.
inline constexpr unsigned mmap_uar_command = 9;

}  // namespace simcard
