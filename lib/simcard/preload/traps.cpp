#include "preload/traps.hpp"

#include <cerrno>
#include <csignal>

#include "preload/libc.hpp"

namespace simcard {
namespace {

std::atomic<bool (*)(void*, void*)> claim_fault{nullptr};
struct sigaction programs_action;

void on_fault(int number, siginfo_t* details, void* machine_context) {
    const int saved_errno = errno;
    const bool from_kernel = details->si_code > 0;
    const bool claimed = from_kernel && claim_fault.load()(details->si_addr, machine_context);
    errno = saved_errno;
    if (claimed) return;
    const struct sigaction action = programs_action;
    if (action.sa_handler == SIG_DFL || (action.sa_handler == SIG_IGN && from_kernel)) {
        // The instruction faults again, and this time that ends the process.
        NEXT(signal)(number, SIG_DFL);
        if (!from_kernel) raise(number);
    } else if (action.sa_handler != SIG_IGN) {
        if ((action.sa_flags & SA_RESETHAND) != 0) programs_action.sa_handler = SIG_DFL;
        (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(number, details, machine_context)
                                            : action.sa_handler(number);
    }
}

// A fault while SIGSEGV is blocked kills the process, and worker threads often block everything.
const sigset_t* without_faults(int how, const sigset_t* wanted, sigset_t& copy) {
    if (wanted == nullptr || how == SIG_UNBLOCK) return wanted;
    copy = *wanted;
    sigdelset(&copy, SIGSEGV);
    return &copy;
}

}  // namespace

void catch_faults(bool (*claim)(void*, void*)) {
    if (claim_fault.load() != nullptr) return;
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    // Another handler must not run, and perhaps close a file, while this one holds the card.
    sigfillset(&action.sa_mask);
    NEXT(sigaction)(SIGSEGV, &action, &programs_action);
    claim_fault = claim;
}

}  // namespace simcard

SIMCARD_EXPORT int sigaction(int number, const struct sigaction* action, struct sigaction* previous) noexcept {
    if (number != SIGSEGV || simcard::claim_fault.load() == nullptr) return NEXT(sigaction)(number, action, previous);
    const struct sigaction before = simcard::programs_action;
    if (action != nullptr) simcard::programs_action = *action;
    if (previous != nullptr) *previous = before;
    return 0;
}

SIMCARD_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
    if (number != SIGSEGV || simcard::claim_fault.load() == nullptr) return NEXT(signal)(number, handler);
    struct sigaction action {};
    action.sa_handler = handler;
    sigaction(number, &action, &action);
    return action.sa_handler;
}

SIMCARD_EXPORT int sigprocmask(int how, const sigset_t* wanted, sigset_t* previous) noexcept {
    sigset_t copy;
    return NEXT(sigprocmask)(how, simcard::without_faults(how, wanted, copy), previous);
}

SIMCARD_EXPORT int pthread_sigmask(int how, const sigset_t* wanted, sigset_t* previous) noexcept {
    sigset_t copy;
    return NEXT(pthread_sigmask)(how, simcard::without_faults(how, wanted, copy), previous);
}
