#include "context.hpp"

#include <fcntl.h>
#include <sys/resource.h>

namespace millrace::mlx5 {

const char* const raw_rights_remedy =
    "raw packet queues need CAP_NET_RAW: run as root, or run: setcap cap_net_raw,cap_net_admin,cap_ipc_lock+ep PROGRAM";

void make_nonblocking(int descriptor) noexcept { fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK); }

Context::Context(const PciDevice& pci, bool try_devx)
    : name_{pci.address.to_string()},
      socket_{pci.socket},
      device_{open_device(pci, try_devx)},
      pd_{require(ibv_alloc_pd(get()), "creating a protection domain")} {
    make_nonblocking(get()->async_fd);
}

Error Context::failure(int error, const std::string& operation) const {
    const char* remedy = "see dmesg for the kernel's reason";
    if (error == EPERM || error == EACCES) remedy = raw_rights_remedy;
    if (error == EMFILE) remedy = "raise the limit with ulimit -n, or use fewer queues";
    if (error == ENOMEM) remedy = "use fewer queues or rules, or raise the limit on locked memory with ulimit -l";
    if (means_removed(error)) remedy = "the card has failed or been removed: see dmesg";
    return Error::from_errno(error, format("{}: {}", name_, operation), remedy);
}

Handle<ibv_mr, ibv_dereg_mr> Context::pin(std::span<std::byte> range) const {
    constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE;
    Handle<ibv_mr, ibv_dereg_mr> region{ibv_reg_mr(pd(), range.data(), range.size(), access)};
    if (!region) throw pinning_failure(errno, range.size());
    return region;
}

Error Context::pinning_failure(int error, std::size_t bytes) const {
    const std::string operation = format("pinning {} bytes", bytes);
    if (error == EFAULT)
        return Error::from_errno(error, format("{}: {}", name_, operation), "give mapped, writable memory");
    if (error != ENOMEM) return failure(error, operation);
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return {error,
            format("{}: {} more was refused, with the memlock limit at {}", name_, operation,
                   limit.rlim_cur == RLIM_INFINITY ? "unlimited" : format("{} bytes", limit.rlim_cur)),
            "each port pins every pool: run ulimit -l unlimited, grant CAP_IPC_LOCK, or use a smaller pool"};
}

}  // namespace millrace::mlx5
