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
    kernel_requires(request.context.is_open() || (on_device && number == UVERBS_METHOD_GET_CONTEXT && !wrapped), EINVAL,
                    "the file has no context yet");
    method->run(request);
}

}  // namespace

void require_net_raw() { kernel_requires(!settings().deny_net_raw, EPERM, "the process lacks CAP_NET_RAW"); }

// Like Linux, it goes from the newest to the oldest, and round again for those that were still in use.
Context::~Context() {  // NOLINT(bugprone-exception-escape)
    if (!is_open()) return;
    for (std::size_t before = 0; before != handles_.size();) {
        before = handles_.size();
        for (auto next = handles_.end(); next != handles_.begin();) {
            const auto& [handle, resource] = *std::prev(next);
            try {
                resource.use_count() == 1 ? release(handle) : static_cast<void>(--next);
            } catch (const Refusal&) {
                --next;
            }
        }
    }
    driver.detach(*this);
    board().alive[static_cast<unsigned>(Kind::context)].subtract();
}

void Context::open(bool with_devx) {
    clock::start();
    if (with_devx) {
        auto create = new_command<layout::CreateUctx>(Op::create_uctx);
        create.set(layout::CreateUctx::raw_tx, !settings().deny_net_raw);
        user_context_.emplace(driver.make(create));
    }
    domain_.emplace(driver.make(command(Op::alloc_transport_domain)));
    driver.attach(*this);
    board().alive[static_cast<unsigned>(Kind::context)].add();
}

void Context::ioctl(ib_uverbs_ioctl_hdr& header) {
    Request request{*this, header};
    if (!board().removed) driver.keep_up();
    // libibverbs learns that write commands may be wrapped in an ioctl from this answer to one without buffers.
    if (header.object_id == UVERBS_OBJECT_DEVICE && header.method_id == UVERBS_METHOD_INVOKE_WRITE &&
        header.num_attrs == 1) {
        throw Refusal{ENOSPC, {}};
    }
    try {
        dispatch(request, header);
    } catch (Refusal& refusal) {
        // Only a DevX command shows the firmware's own status.
        if (header.object_id != MLX5_IB_OBJECT_DEVX && header.object_id != MLX5_IB_OBJECT_DEVX_OBJ)
            hide_status(refusal);
        request.trace.finish(&refusal);
        note_refusal(port, format("{}: {}", request.trace.request(), refusal.reason));
        throw;
    }
    request.trace.finish(nullptr);
}

std::uint32_t Context::add(std::shared_ptr<Resource> resource) {
    board().alive[static_cast<unsigned>(resource->kind)].add();
    handles_.emplace(next_handle_, std::move(resource));
    return next_handle_++;
}

const std::shared_ptr<Resource>& Context::resource(std::uint64_t handle) const {
    const auto found = handles_.find(handle);
    kernel_requires(found != handles_.end(), ENOENT, "there is no handle {}", handle);
    return found->second;
}

bool Context::has_uar(std::uint32_t page) const {
    return std::ranges::any_of(
        handles_, [&](const auto& each) { return each.second->kind == Kind::uar && each.second->number == page; });
}

void Context::release(std::uint32_t handle) {
    Resource& doomed = *handles_.at(handle);
    for (; !doomed.parts.empty(); doomed.parts.pop_back()) doomed.parts.back().destroy();
    handles_.erase(handle);
}

void Context::destroy(std::uint64_t handle) try {
    const auto& doomed = resource(handle);
    const Kind kind = doomed->kind;
    kernel_requires(doomed.use_count() == 1, EBUSY, "{} is still in use by another object", doomed->name());
    release(handle);
    board().alive[static_cast<unsigned>(kind)].subtract();
} catch (Refusal& refusal) {
    hide_status(refusal);
    throw;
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

void Context::post_async(ibv_event_type event, std::uint64_t element) const {
    for (const auto& file : event_files_) {
        if (file->type == EventFile::Type::async)
            file->post(bytes_of(ib_uverbs_async_event_desc{.element = element, .event_type = event}));
    }
}

void Context::announce_link(const Event& event) const {
    post_async(event[Event::subtype_at] == Event::port_active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, 1);
    for (const Subscriber& subscriber : port_subscribers) subscriber.tell(event);
}

// The kernel takes everything back, so nothing is left for the program to free.
void Context::announce_removal() {
    post_async(IBV_EVENT_DEVICE_FATAL, 0);
    for (const auto& [handle, resource] : handles_) board().alive[static_cast<unsigned>(resource->kind)].subtract();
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

std::uint32_t Request::give(std::shared_ptr<Resource> created) {
    trace.created(created->number);
    return context.add(std::move(created));
}

std::uint32_t Request::give(Part part) {
    auto created =
        part.kind == Kind::cq ? std::make_shared<CqResource>(context.driver) : std::make_shared<Resource>(part.kind);
    created->add(std::move(part));
    return give(std::move(created));
}

void Request::reach_firmware() const {
    if (!board().faults.strikes(Fault::command, context.port.index)) return;
    throw Refusal{ENOMEM, "a command fault struck"};
}

}  // namespace simcard
