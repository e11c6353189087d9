// One open card, and the words for what it refuses.
#pragma once

#include <dlfcn.h>

#include <span>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/dma_memory.hpp>

#include "discovery/pci_function.hpp"

namespace millrace::mlx5 {

// ibv_destroy_flow is static in its header, so it cannot be part of a type that several files share.
int destroy_flow(ibv_flow* flow) noexcept;

class Context {
public:
    Context(const PciDevice& pci, bool try_devx);

    ibv_context* get() const noexcept { return device_.context.get(); }
    ibv_pd* pd() const noexcept { return pd_.get(); }
    bool has_devx() const noexcept { return device_.devx; }
    bool looks_bonded() const noexcept { return device_.looks_bonded; }
    const std::string& name() const noexcept { return name_; }
    int socket() const noexcept { return socket_; }

    /// `operation` is such as "creating a send queue".
    Error failure(int error, const std::string& operation) const;
    Error pinning_failure(int error, std::size_t bytes) const;

    /// Registers memory for the card to read and write.
    Handle<ibv_mr, ibv_dereg_mr> pin(const DeviceMemory& memory) const;

    /// For a call that came with a later rdma-core than we need to start. See MILLRACE_LATER_CALL.
    template <typename Function>
    Function* find_call(const char* call, const char* feature, unsigned version) const {
        if (void* const found = dlsym(RTLD_DEFAULT, call)) return reinterpret_cast<Function*>(found);
        throw Error{ENOTSUP, format("{}: {} need {}, which this rdma-core lacks", name_, feature, call),
                    format("install rdma-core {} or later", version)};
    }

    /// For a call that returns null and sets errno.
    template <typename T>
    T* require(T* object, const char* operation) const {
        if (object == nullptr) throw failure(errno, operation);
        return object;
    }
    /// For a call that returns errno.
    void require_zero(int result, const char* operation) const {
        if (result != 0) throw failure(result < 0 ? errno : result, operation);
    }

private:
    std::string name_;
    int socket_;
    OpenedDevice device_;
    Handle<ibv_pd, ibv_dealloc_pd> pd_;
};

#define MILLRACE_LATER_CALL(context, call, feature, version) \
    (context).find_call<decltype(call)>(#call, feature, version)

/// Linux's RDMA stack heeds only the capabilities that are held in the host's own user namespace.
bool in_user_namespace() noexcept;
/// How to get CAP_NET_RAW.
const char* raw_rights_remedy() noexcept;

/// So that reading events never waits.
void make_nonblocking(int descriptor) noexcept;

}  // namespace millrace::mlx5
