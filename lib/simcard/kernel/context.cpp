#include "kernel/context.hpp"

#include <algorithm>

#include "engine/clock.hpp"

namespace simcard {
namespace {

const Method* find_method(std::uint16_t object, std::uint32_t method) {
    for (const auto methods : {device_methods(), devx_methods(), queue_methods(), flow_methods()}) {
        for (const Method& candidate : methods) {
            if (candidate.object == object && candidate.method == method) return &candidate;
        }
    }
    return nullptr;
}

int errno_for(prm::Status status) {
    switch (status) {
        case prm::Status::resource_busy: return EBUSY;
        case prm::Status::limit_exceeded: return ENOMEM;
        case prm::Status::no_resources: return EAGAIN;
        default: return EINVAL;
    }
}

void dispatch(Request& request, const ib_uverbs_ioctl_hdr& header) {
    const bool on_device = header.object_id == UVERBS_OBJECT_DEVICE;
    const bool wrapped = on_device && header.method_id == UVERBS_METHOD_INVOKE_WRITE;
    const auto number = static_cast<std::uint32_t>(wrapped ? request.number(UVERBS_ATTR_WRITE_CMD) : header.method_id);
    const Method* method = find_method(wrapped ? write_command : header.object_id, number);
    request.trace.rename(method != nullptr ? std::string{method->name}
                         : wrapped         ? format("write_command_{:#x}", number)
                                           : format("method_{:#x}_{:#x}", header.object_id, number));
    kernel_requires(!board().removed, EIO, "the card has been removed");
    kernel_requires(method != nullptr, wrapped ? EOPNOTSUPP : EPROTONOSUPPORT, "it is not modelled");
    kernel_requires(request.context.is_open || (on_device && number == UVERBS_METHOD_GET_CONTEXT && !wrapped), EINVAL,
                    "the file has no context yet");
    method->run(request);
}

}  // namespace

void require_net_raw() { kernel_requires(!settings().deny_net_raw, EPERM, "the process lacks CAP_NET_RAW"); }

Context::Context(Function& own_function, std::uint32_t own_uid) : function{own_function}, uid{own_uid} {}

Context::~Context() {
    if (!is_open) return;
    --function.contexts;
    board().alive[static_cast<unsigned>(Kind::context)].subtract();
}

void Context::open(bool with_devx) {
    clock::start();
    domain = std::make_shared<TransportDomain>(owner());
    devx = with_devx;
    is_open = true;
    ++function.contexts;
    board().alive[static_cast<unsigned>(Kind::context)].add();
}

void Context::ioctl(ib_uverbs_ioctl_hdr& header) {
    Request request{*this, header};
    // libibverbs learns that write commands may be wrapped in an ioctl from this answer to one without buffers.
    if (header.object_id == UVERBS_OBJECT_DEVICE && header.method_id == UVERBS_METHOD_INVOKE_WRITE &&
        header.num_attrs == 1) {
        throw Refusal{ENOSPC, {}};
    }
    try {
        dispatch(request, header);
    } catch (Refusal& refusal) {
        // Only a DevX command shows the firmware's own status.
        if (refusal.error == EREMOTEIO && header.object_id != MLX5_IB_OBJECT_DEVX &&
            header.object_id != MLX5_IB_OBJECT_DEVX_OBJ) {
            refusal.error = errno_for(refusal.status);
        }
        request.trace.finish(&refusal);
        note_refusal(function.port, format("{}: {}", request.trace.request(), refusal.reason));
        throw;
    }
    request.trace.finish(nullptr);
}

std::uint32_t Context::add(std::shared_ptr<Object> object) {
    board().alive[static_cast<unsigned>(object->kind)].add();
    function.note_command();
    handles_.emplace(next_handle_, std::move(object));
    return next_handle_++;
}

const std::shared_ptr<Object>& Context::object(std::uint64_t handle) const {
    const auto found = handles_.find(handle);
    kernel_requires(found != handles_.end(), ENOENT, "there is no handle {}", handle);
    return found->second;
}

void Context::destroy(std::uint64_t handle) {
    const auto& doomed = object(handle);
    kernel_requires(doomed.use_count() == 1, EBUSY, "{} is still in use by another object", doomed->name());
    board().alive[static_cast<unsigned>(doomed->kind)].subtract();
    function.note_command();
    handles_.erase(handle);
}

int Context::add_event_file(EventFile::Type type) {
    std::erase_if(event_files_, [](const auto& file) { return file->is_closed(); });
    return event_files_.emplace_back(std::make_shared<EventFile>(type))->program_end;
}

std::shared_ptr<EventFile> Context::event_file(std::int64_t fd) const {
    const ino_t identity = file_identity(static_cast<int>(fd));
    const auto found = std::ranges::find_if(event_files_, [&](const auto& file) { return file->identity == identity; });
    kernel_requires(found != event_files_.end(), EBADF, "descriptor {} is not an event channel of this context", fd);
    return *found;
}

void Context::announce(ibv_event_type event) {
    const bool fatal = event == IBV_EVENT_DEVICE_FATAL;
    for (const auto& file : event_files_) {
        if (file->type != EventFile::Type::async) continue;
        file->post(bytes_of(ib_uverbs_async_event_desc{.element = fatal ? 0U : 1U, .event_type = event}));
    }
    if (!fatal) {
        constexpr std::uint8_t port_change = 9, down = 1, active = 4;
        std::array<std::uint8_t, 64> entry{0, port_change, 0, event == IBV_EVENT_PORT_ACTIVE ? active : down};
        entry[40] = 1 << 4;
        for (const auto& subscriber : port_subscribers) subscriber.tell(entry);
        return;
    }
    // The kernel takes everything back, so nothing is left for the program to free.
    for (WorkQueue* queue : function.work_queues) queue->abandon();
    for (const auto& [handle, object] : handles_) board().alive[static_cast<unsigned>(object->kind)].subtract();
    handles_.clear();
}

ib_uverbs_attr* Request::find(std::uint16_t id) const {
    const auto found = std::ranges::find(attributes_, id, &ib_uverbs_attr::attr_id);
    return found == attributes_.end() ? nullptr : &*found;
}

// Up to 8 bytes lie in the attribute itself, and more behind a pointer.
Bytes Request::bytes(std::uint16_t id) const {
    const ib_uverbs_attr* attribute = find(id);
    if (attribute == nullptr) return {};
    const bool inside = attribute->len <= sizeof attribute->data;
    return {inside ? reinterpret_cast<const std::uint8_t*>(&attribute->data)
                   : reinterpret_cast<const std::uint8_t*>(attribute->data),
            attribute->len};
}

__u64& Request::slot(std::uint16_t id) const {
    kernel_requires(has(id), EINVAL, "attribute {:#x} is missing", id);
    return find(id)->data;
}

std::span<std::uint8_t> Request::output(std::uint16_t id) const {
    ib_uverbs_attr* attribute = find(id);
    if (attribute == nullptr || attribute->len == 0) return {};
    attribute->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
    const std::span room{reinterpret_cast<std::uint8_t*>(attribute->data), attribute->len};
    std::ranges::fill(room, 0);
    return room;
}

std::uint32_t Request::give(std::shared_ptr<Object> created) {
    trace.created(*created);
    return context.add(std::move(created));
}

void Request::reach_firmware() const {
    if (!board().faults.strikes(Fault::command, context.function.port.index)) return;
    throw Refusal{ENOMEM, "a command fault struck"};
}

}  // namespace simcard
