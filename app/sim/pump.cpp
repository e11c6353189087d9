#include "pump.hpp"

#include <linux/rtnetlink.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <csignal>

#include <millrace/error.hpp>

#include "board/interface.hpp"

namespace simcard {
namespace {

constexpr unsigned batch = 256;
constexpr std::int64_t tick = 20 * millisecond;

FileDescriptor watch_link_changes() {
    FileDescriptor watcher{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE)};
    const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK | RTMGRP_NEIGH};
    if (bind(watcher.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
    return watcher;
}

}  // namespace

template <typename Action>
void Pump::attempt(bool& failed, Action action) {
    try {
        if (!failed) action();
    } catch (const std::exception& error) {
        logger.error("{}", error.what());
        failed = true;
        failed_ = true;
    }
}

Pump::Pump(std::vector<Attachment> attachments, const RunFolder* sysfs)
    : attachments_{std::move(attachments)},
      sysfs_{sysfs},
      link_changes_{watch_link_changes()},
      wake_inward_{eventfd(0, EFD_CLOEXEC)} {
    for (Attachment& attachment : attachments_) {
        while (attachment.wire && attachment.wire->descriptor() < 0 && read_wire(attachment)) continue;
    }
}

void Pump::start() {
    inward_ = std::thread{[this] { run_inward(); }};
    outward_ = std::thread{[this] { run_outward(); }};
}

bool Pump::finish() {
    stopping_ = true;
    eventfd_write(wake_inward_.get(), 1);
    if (inward_.joinable()) inward_.join();
    board().launcher_bell.ring();
    if (outward_.joinable()) outward_.join();
    return !failed_;
}

// True if there may be more to read.
bool Pump::read_wire(Attachment& attachment) {
    Port& port = attachment.port;
    unsigned count = 0;
    attempt(attachment.wire_unreadable, [&] {
        for (; count < batch && !port.inbound.congested(); ++count) {
            const auto frame = attachment.wire->read();
            if (!frame) break;
            if (!port.inbound.push(*frame)) port.drop(frame->size() > max_frame ? Drop::oversize : Drop::wire_full);
        }
    });
    if (count != 0) port.wake_receiver();
    return count == batch;
}

void Pump::read_kernel(Attachment& attachment) {
    attempt(attachment.kernel_unreadable, [&] {
        for (unsigned count = 0; count < batch && attachment.port.can_transmit(); ++count) {
            const auto frame = attachment.kernel->read();
            if (!frame) break;
            attachment.port.counters.from_kernel.add();
            attachment.port.transmit(*frame);
        }
    });
}

void Pump::run_inward() {
    std::int64_t next_refresh = 0;
    for (bool more = false; !stopping_;) {
        std::vector<pollfd> watched{{wake_inward_.get(), POLLIN}, {link_changes_.get(), POLLIN}};
        bool held_up = false;
        for (const Attachment& each : attachments_) {
            const bool wire = each.wire && !each.wire_unreadable, kernel = each.kernel && !each.kernel_unreadable;
            const bool wire_waits = wire && each.port.inbound.congested(),
                       kernel_waits = kernel && !each.port.can_transmit();
            watched.push_back({wire && !wire_waits ? each.wire->descriptor() : -1, POLLIN});
            watched.push_back({kernel && !kernel_waits ? each.kernel->descriptor() : -1, POLLIN});
            // A file cannot be polled, and has more to give when the card has made room.
            held_up |= wire_waits || kernel_waits || (wire && each.port.patient && !each.port.inbound.empty());
        }
        poll(watched.data(), watched.size(), more ? 0 : held_up ? 2 : 100);
        // The kernel announces no change to an interface's address lists, on which a virtual function depends.
        if (watched[1].revents != 0 || (settings().role != Role::physical && now() >= next_refresh)) {
            next_refresh = now() + 50 * millisecond;
            std::array<char, 4096> ignored;
            while (recv(link_changes_.get(), ignored.data(), ignored.size(), 0) > 0) continue;
            refresh_interfaces();
        }
        more = false;
        for (std::size_t index = 0; index < attachments_.size(); ++index) {
            Attachment& each = attachments_[index];
            if (each.wire && (each.port.patient || watched[2 + 2 * index].revents != 0)) more |= read_wire(each);
            if (watched[3 + 2 * index].revents != 0) read_kernel(each);
            if (board().removed && each.kernel) {
                const std::lock_guard lock{kernel_mutex_};
                each.port.interface_index = 0;
                each.kernel.reset();
            }
        }
    }
}

bool Pump::write_out(Attachment& attachment) {
    Port& port = attachment.port;
    unsigned count = 0;
    // With no rules on the port, every frame is the kernel's.
    if (port.receiver == 0 && !port.patient) {
        count += port.inbound.drain(batch, [&](Bytes frame, std::int64_t time) {
            if (port.receiver != 0 || time > instant()) return false;
            if (port.admit(frame)) port.pass_to_kernel(frame);
            return true;
        });
    }
    const std::lock_guard lock{kernel_mutex_};
    count += port.for_kernel.drain(batch, [&](Bytes frame, std::int64_t /*time*/) {
        attachment.kernel&& attachment.kernel->write(frame, 0) ? port.counters.to_kernel.add()
                                                               : port.drop(Drop::kernel_busy);
        return true;
    });
    if (!port.launcher_listens) return count != 0;
    const unsigned sent = port.outbound.drain(batch, [&](Bytes frame, std::int64_t time) {
        if (attachment.wire_unwritable || !attachment.wire->write(frame, time)) port.drop(Drop::wire_full);
        return true;
    });
    if (sent != 0) attempt(attachment.wire_unwritable, [&] { attachment.wire->flush(); });
    return count + sent != 0;
}

void Pump::follow_state() {
    const bool sysfs_due = now() - sysfs_updated_ >= tick;
    for (Attachment& each : attachments_) {
        const bool up = each.port.link_up();
        const std::lock_guard lock{kernel_mutex_};
        if (std::exchange(each.carrier, up) != up && each.kernel) set_carrier(each.kernel->descriptor(), up);
        pid_t receiver = each.port.receiver;
        if (sysfs_due && receiver != 0 && kill(receiver, 0) != 0 && errno == ESRCH) {
            each.port.receiver.compare_exchange_strong(receiver, 0);
        }
    }
    if (sysfs_ == nullptr || (!sysfs_due && !board().removed)) return;
    sysfs_updated_ = now();
    attempt(unplugged_, [&] {
        for (const Attachment& each : attachments_) sysfs_->update_port(each.port);
        if (!board().removed) return;
        sysfs_->remove_ports();
        unplugged_ = true;
    });
}

void Pump::run_outward() {
    // Once the command has ended, a process that it left behind must not keep the launcher here.
    for (unsigned last_rounds = 1000; last_rounds > 0;) {
        const bool last = stopping_;
        board().launcher_bell.listen();
        bool busy = false;
        for (Attachment& attachment : attachments_) busy |= write_out(attachment);
        follow_state();
        board().launcher_rounds.add();
        if (last) last_rounds = busy ? last_rounds - 1 : 0;
        if (!busy && !stopping_) board().launcher_bell.wait(tick);
    }
}

}  // namespace simcard
