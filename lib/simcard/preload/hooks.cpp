// The libc calls through which rdma-core reaches /dev/infiniband/uverbsN, and through which programs reach simN.
// This file defines open and open64 side by side, so libc's headers must not turn one into the other.
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include <fcntl.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cstdarg>

#include "board/interface.hpp"
#include "kernel/netdev.hpp"
#include "preload/libc.hpp"
#include "preload/process.hpp"

namespace simcard {
namespace {

int fail(int error) {
    errno = error;
    return -1;
}

bool hooks_apply() { return !InsideCard::active() && under_launcher(); }

/// The card, if this process has opened it and the call is not the card's own.
Process* opened_process() { return InsideCard::active() ? nullptr : Process::existing(); }

/// The N of /dev/infiniband/uverbsN. A host's real devices are hidden, like their sysfs entries.
std::optional<unsigned> device_number(const char* path) {
    constexpr std::string_view prefix = "/dev/infiniband/uverbs";
    const char* volatile checked = path;  // libc declares it non-null, but passes a null one on to the kernel
    if (checked == nullptr || !std::string_view{path}.starts_with(prefix) || !hooks_apply()) return std::nullopt;
    return std::strtoul(path + prefix.size(), nullptr, 10);
}

bool is_present(unsigned port) { return port < settings().port_count && !board().removed; }

template <typename Status>
int describe_device_node(unsigned port, Status* status) {
    *status = {};
    status->st_mode = S_IFCHR | 0666;
    status->st_nlink = 1;
    status->st_rdev = makedev(uverbs_major, uverbs_first_minor + port);
    return 0;
}

template <typename Status, typename Next>
int stat_hook(const char* path, Status* status, Next next) {
    const auto port = device_number(path);
    if (!port) return next(path, status);
    return is_present(*port) ? describe_device_node(*port, status) : fail(ENOENT);
}

template <typename Status>
int fstat_hook(int result, int fd, Status* status) {
    Process* process = opened_process();
    if (result != 0 || process == nullptr || !S_ISFIFO(status->st_mode)) return result;
    const Process::Lock lock{*process};
    const Context* context = lock->context_of(fd);
    return context != nullptr ? describe_device_node(context->port.index, status) : result;
}

int open_hook(const char* path, int flags, mode_t mode) {
    const auto port = device_number(path);
    if (!port) return NEXT(open)(path, flags, mode);
    return is_present(*port) ? Process::Lock { Process::instance() } -> open_device(*port, flags) : fail(ENOENT);
}

mode_t mode_argument(int flags, va_list arguments) {
    return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

std::optional<int> verbs_ioctl(Process& process, int fd, void* argument) {
    const Process::Lock lock{process};
    Context* context = lock->context_of(fd);
    if (context == nullptr) return std::nullopt;
    try {
        context->ioctl(*static_cast<ib_uverbs_ioctl_hdr*>(argument));
    } catch (const Refusal& refusal) {
        return refusal.error;
    } catch (const std::exception& error) {
        logger.error("the card could not answer a request: {}", error.what());
        return EINVAL;
    }
    board().card_bell.ring();
    return 0;
}

/// The kernel has made a change by the time that the call returns, so the port must have it by then too.
template <typename Result>
Result after_interface_change(Result result) {
    const int saved_errno = errno;
    const InsideCard inside;
    refresh_interfaces();
    errno = saved_errno;
    return result;
}

bool changes_interface(unsigned long request) {
    return request == SIOCSIFMTU || request == SIOCSIFFLAGS || request == SIOCSIFHWADDR || request == SIOCADDMULTI ||
           request == SIOCDELMULTI;
}

/// The netlink protocol of a message that may concern the card, or -1. The content is judged first, which is cheap.
int netlink_protocol(int fd, const void* data, std::size_t length) {
    nlmsghdr header{};
    if (data == nullptr || length < sizeof header) return -1;
    std::memcpy(&header, data, sizeof header);
    const unsigned type = header.nlmsg_type;
    static_assert(GENL_ID_CTRL == RTM_NEWLINK);
    if (header.nlmsg_len > length ||
        (type != RTM_NEWLINK && type != RTM_SETLINK && type != RTM_NEWNEIGH && type != RTM_DELNEIGH)) {
        return -1;
    }
    const auto option = [&](int name) {
        int value = -1;
        socklen_t size = sizeof value;
        getsockopt(fd, SOL_SOCKET, name, &value, &size);
        return value;
    };
    return option(SO_DOMAIN) == AF_NETLINK && hooks_apply() ? option(SO_PROTOCOL) : -1;
}

template <typename Send>
ssize_t send_hook(int fd, const void* data, std::size_t length, Send send) {
    const int protocol = netlink_protocol(fd, data, length);
    if (protocol != NETLINK_ROUTE && protocol != NETLINK_GENERIC) return send(data);
    std::vector<std::uint8_t> request(static_cast<const std::uint8_t*>(data),
                                      static_cast<const std::uint8_t*>(data) + length);
    if (protocol == NETLINK_GENERIC) {
        hide_ethtool_family(request);
        return send(request.data());
    }
    enforce_largest_mtu(request);
    return after_interface_change(send(request.data()));
}

ssize_t receive_hook(ssize_t received, int fd, void* data, std::size_t room) {
    const std::size_t length = received > 0 ? std::min<std::size_t>(received, room) : 0;
    if (netlink_protocol(fd, data, length) == NETLINK_ROUTE)
        advertise_largest_mtu({static_cast<std::uint8_t*>(data), length});
    return received;
}

}  // namespace
}  // namespace simcard

using namespace simcard;

SIMCARD_EXPORT int open(const char* path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    return open_hook(path, flags, mode);
}
SIMCARD_EXPORT [[gnu::alias("open")]] int open64(const char* path, int flags, ...);
SIMCARD_EXPORT int __open_2(const char* path, int flags) { return open_hook(path, flags, 0); }
SIMCARD_EXPORT int __open64_2(const char* path, int flags) { return open_hook(path, flags, 0); }

SIMCARD_EXPORT int stat(const char* path, struct stat* status) noexcept { return stat_hook(path, status, NEXT(stat)); }
SIMCARD_EXPORT int stat64(const char* path, struct stat64* status) noexcept {
    return stat_hook(path, status, NEXT(stat64));
}
SIMCARD_EXPORT int fstat(int fd, struct stat* status) noexcept {
    return fstat_hook(NEXT(fstat)(fd, status), fd, status);
}
SIMCARD_EXPORT int fstat64(int fd, struct stat64* status) noexcept {
    return fstat_hook(NEXT(fstat64)(fd, status), fd, status);
}

// Programs built for a C library before 2.33 call these instead. The first argument names the layout, of which
// 64-bit machines have one.
SIMCARD_EXPORT int __xstat(int /*version*/, const char* path, struct stat* status) noexcept {
    return stat(path, status);
}
SIMCARD_EXPORT int __fxstat(int /*version*/, int fd, struct stat* status) noexcept { return fstat(fd, status); }

SIMCARD_EXPORT int close(int fd) {
    Process* process = opened_process();
    struct stat status {};
    const int saved_errno = errno;
    const bool is_pipe = process != nullptr && NEXT(fstat)(fd, &status) == 0 && S_ISFIFO(status.st_mode);
    errno = saved_errno;
    const int result = NEXT(close)(fd);
    if (is_pipe && result == 0) Process::Lock {
            *process
            } -> collect_closed();
    return result;
}

SIMCARD_EXPORT int ioctl(int fd, unsigned long request, ...) noexcept {
    va_list arguments;
    va_start(arguments, request);
    void* argument = va_arg(arguments, void*);
    va_end(arguments);
    request = static_cast<std::uint32_t>(request);
    std::optional<int> error;
    if (Process* process = opened_process(); process != nullptr && request == RDMA_VERBS_IOCTL)
        error = verbs_ioctl(*process, fd, argument);
    const bool for_interface =
        (request == SIOCETHTOOL || changes_interface(request)) && argument != nullptr && hooks_apply();
    if (for_interface) error = interface_ioctl(request, *static_cast<ifreq*>(argument));
    if (error) return *error == 0 ? 0 : fail(*error);
    const int result = NEXT(ioctl)(fd, request, argument);
    return for_interface && changes_interface(request) ? after_interface_change(result) : result;
}

SIMCARD_EXPORT void* mmap(void* address, std::size_t length, int rights, int flags, int fd, off_t offset) noexcept {
    Process* process = opened_process();
    if (process != nullptr && ((flags & MAP_FIXED) != 0 || (flags & MAP_ANONYMOUS) == 0)) {
        const Process::Lock lock{*process};
        if (const Context* context = lock->context_of(fd)) return lock->map(*context, length, offset);
        if ((flags & MAP_FIXED) != 0) lock->note_unmapped(address, length);
    }
    return NEXT(mmap)(address, length, rights, flags, fd, offset);
}
SIMCARD_EXPORT [[gnu::alias("mmap")]] void* mmap64(void*, std::size_t, int, int, int, off64_t) noexcept;

SIMCARD_EXPORT int munmap(void* address, std::size_t length) noexcept {
    if (Process* process = opened_process()) Process::Lock {
            *process
            } -> note_unmapped(address, length);
    return NEXT(munmap)(address, length);
}

// Where RDMA netlink answers, even with no devices, libibverbs does not look at sysfs.
SIMCARD_EXPORT int socket(int domain, int type, int protocol) noexcept {
    if (domain == AF_NETLINK && protocol == NETLINK_RDMA && hooks_apply()) return fail(EPROTONOSUPPORT);
    return NEXT(socket)(domain, type, protocol);
}

SIMCARD_EXPORT ssize_t send(int fd, const void* data, std::size_t length, int flags) {
    return send_hook(fd, data, length, [&](const void* bytes) { return NEXT(send)(fd, bytes, length, flags); });
}

SIMCARD_EXPORT ssize_t sendto(int fd, const void* data, std::size_t length, int flags, const sockaddr* to,
                              socklen_t size) {
    return send_hook(fd, data, length,
                     [&](const void* bytes) { return NEXT(sendto)(fd, bytes, length, flags, to, size); });
}

SIMCARD_EXPORT ssize_t sendmsg(int fd, const msghdr* message, int flags) {
    if (message->msg_iovlen != 1) return NEXT(sendmsg)(fd, message, flags);
    const iovec part = *message->msg_iov;
    return send_hook(fd, part.iov_base, part.iov_len, [&](const void* bytes) {
        iovec replaced{const_cast<void*>(bytes), part.iov_len};
        msghdr copy = *message;
        copy.msg_iov = &replaced;
        return NEXT(sendmsg)(fd, &copy, flags);
    });
}

SIMCARD_EXPORT ssize_t recv(int fd, void* data, std::size_t room, int flags) {
    return receive_hook(NEXT(recv)(fd, data, room, flags), fd, data, room);
}

SIMCARD_EXPORT ssize_t recvfrom(int fd, void* data, std::size_t room, int flags, sockaddr* from, socklen_t* size) {
    return receive_hook(NEXT(recvfrom)(fd, data, room, flags, from, size), fd, data, room);
}

SIMCARD_EXPORT ssize_t recvmsg(int fd, msghdr* message, int flags) {
    const ssize_t received = NEXT(recvmsg)(fd, message, flags);
    if (received <= 0 || message->msg_iovlen != 1) return received;
    return receive_hook(received, fd, message->msg_iov->iov_base, message->msg_iov->iov_len);
}
