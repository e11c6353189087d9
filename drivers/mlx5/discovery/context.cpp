#include "discovery/context.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

namespace millrace::mlx5 {

namespace {

// Relaxed ordering lets the card's writes overtake each other on PCIe, which many hosts need for the full rate. A
// completion still comes after its frame. Haswell and Broadwell are slower with it.
bool gains_by_relaxed_ordering() noexcept {
#if defined(__x86_64__)
    return !__builtin_cpu_is("haswell") && !__builtin_cpu_is("broadwell");
#else
    return true;
#endif
}

// The call that takes that flag came with rdma-core 28. Looking it up lets the program start on an older one.
ibv_mr* register_for_packets(ibv_pd* pd, std::span<std::byte> range) noexcept {
    const auto with_options = reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(dlsym(RTLD_DEFAULT, "ibv_reg_mr_iova2"));
    if (with_options == nullptr || !gains_by_relaxed_ordering())
        return (ibv_reg_mr)(pd, range.data(), range.size(), IBV_ACCESS_LOCAL_WRITE);  // the macro names the new call
    return with_options(pd, range.data(), range.size(), reinterpret_cast<std::uintptr_t>(range.data()),
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING);
}

}  // namespace

bool in_user_namespace() noexcept {
    constexpr ino_t hosts_own = 0xeffffffd;  // fixed by the kernel
    struct stat space {};
    return stat("/proc/self/ns/user", &space) == 0 && space.st_ino != hosts_own;
}

const char* raw_rights_remedy() noexcept {
    if (in_user_namespace()) {
        return "raw packet queues need CAP_NET_RAW on the host, and what a user namespace grants does not count: run "
               "outside it (rootful Podman or Docker; hostUsers: true), as root or after setcap cap_net_raw+ep";
    }
    return "raw packet queues need CAP_NET_RAW: run as root, or run: setcap cap_net_raw,cap_net_admin,cap_ipc_lock+ep "
           "PROGRAM";
}

void make_nonblocking(int descriptor) noexcept { fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK); }

Context::Context(const PciDevice& pci, bool try_devx)
    : name_{pci.name()},
      socket_{pci.socket},
      device_{open_device(pci, try_devx)},
      pd_{require(ibv_alloc_pd(get()), "creating a protection domain")} {
    make_nonblocking(get()->async_fd);
}

Error Context::failure(int error, const std::string& operation) const {
    const char* remedy = "see dmesg for the kernel's reason";
    if (error == EPERM || error == EACCES) remedy = raw_rights_remedy();
    if (error == EMFILE) remedy = "raise the limit with ulimit -n, or use fewer queues";
    if (error == ENOMEM) remedy = "use fewer queues or rules, or raise the limit on locked memory with ulimit -l";
    if (means_removed(error)) remedy = "the card has failed or been removed: see dmesg";
    return Error::from_errno(error, format("{}: {}", name_, operation), remedy);
}

Handle<ibv_mr, ibv_dereg_mr> Context::pin(const DeviceMemory& memory) const {
    const std::span<std::byte> range = memory.range;
    if (memory.dma_buf < 0) {
        Handle<ibv_mr, ibv_dereg_mr> region{register_for_packets(pd(), range)};
        if (!region) throw pinning_failure(errno, range.size());
        return region;
    }
    const auto call = MILLRACE_LATER_CALL(*this, ibv_reg_dmabuf_mr, "dma-bufs", 34);
    Handle<ibv_mr, ibv_dereg_mr> region{call(pd(), memory.offset, range.size(),
                                             reinterpret_cast<std::uintptr_t>(range.data()), memory.dma_buf,
                                             IBV_ACCESS_LOCAL_WRITE)};
    if (region) return region;
    const int error = errno;
    const std::string operation = format("pinning {} bytes of a dma-buf", range.size());
    if (error == ENOMEM || means_removed(error)) throw failure(error, operation);
    throw Error::from_errno(error, format("{}: {}", name_, operation),
                            "give an open dma-buf, and a range within it that starts at its offset's place in a page, "
                            "under Linux 5.12 or later");
}

Error Context::pinning_failure(int error, std::size_t bytes) const {
    const std::string operation = format("pinning {} bytes", bytes);
    if (error == EFAULT)
        return Error::from_errno(
            error, format("{}: {}", name_, operation),
            "give mapped, writable memory; a GPU's needs nvidia-peermem, or to be given as a dma-buf");
    if (error != ENOMEM) return failure(error, operation);
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return {error,
            format("{}: {} more was refused, with the memlock limit at {}", name_, operation,
                   limit.rlim_cur == RLIM_INFINITY ? "unlimited" : format("{} bytes", limit.rlim_cur)),
            format("each card pins every pool: run ulimit -l unlimited, grant CAP_IPC_LOCK{}, or use a smaller pool",
                   in_user_namespace() ? " outside this user namespace (in a pod, hostUsers: true)" : "")};
}

int destroy_flow(ibv_flow* flow) noexcept { return ibv_destroy_flow(flow); }

}  // namespace millrace::mlx5
