#include "kernel_port.hpp"

#include <algorithm>

#include <millrace/detail/text.hpp>

#include "devx/command.hpp"

namespace millrace::mlx5 {

namespace {

constexpr unsigned standard_mtu = 1500;
// Of every card so far, for a kernel that does not tell.
constexpr Netdev::MtuRange usual_mtu_range{68, 9978};
// The card's own MTU counts the frame check sequence too.
constexpr unsigned card_mtu_overhead = frame_overhead + 4;

void try_to_put_back(const auto& change) noexcept {
    try {
        change();
    } catch (const std::exception& error) {
        const auto* const refusal = dynamic_cast<const Error*>(&error);
        if (refusal != nullptr && means_removed(refusal->code().value())) return;
        driver_log.warning("the interface keeps a setting of ours until it is next changed: {}", error.what());
    }
}

}  // namespace

KernelPort::KernelPort(const Context& context, const PciDevice& pci)
    : context_{context}, pci_{pci}, interface_{find_interface(pci)} {
    if (!interface_.empty()) netdev_.emplace(interface_);
}

KernelPort::~KernelPort() {
    restore(pause_, &Netdev::pause, &Netdev::set_pause);
    restore(mtu_, &Netdev::mtu, &Netdev::set_mtu);
    restore(address_, &Netdev::address, &Netdev::set_address);
    restore(up_, &Netdev::is_up, &Netdev::set_up);
}

const Netdev& KernelPort::netdev(const char* subject) const {
    if (netdev_) return *netdev_;
    throw Error{
        ENODEV,
        format("{} has no kernel interface in this network namespace, which {} needs", context_.name(), subject),
        "move the interface here with: ip link set INTERFACE netns PID"};
}

template <typename T, typename Argument>
void KernelPort::change(std::optional<Change<T>>& record, T (Netdev::*get)() const, void (Netdev::*set)(Argument) const,
                        const T& wanted, const char* subject) {
    const T found = (netdev(subject).*get)();
    if (found == wanted) return;  // and so needs no privilege
    (*netdev_.*set)(wanted);
    record = {record ? record->found : found, wanted};
}

// What someone else has changed since is theirs to keep.
template <typename T, typename Argument>
void KernelPort::restore(const std::optional<Change<T>>& record, T (Netdev::*get)() const,
                         void (Netdev::*set)(Argument) const) noexcept {
    try_to_put_back([&] {
        if (record && (*netdev_.*get)() == record->made) (*netdev_.*set)(record->found);
    });
}

void KernelPort::bring_up() {
    if (netdev_) change(up_, &Netdev::is_up, &Netdev::set_up, true, "starting");
}

MacAddress KernelPort::address() const {
    if (netdev_) return netdev_->address();
    if (context_.has_devx()) {
        const auto reply = devx::query_vport(context_);
        MacAddress address{};
        std::ranges::copy(reply.at(prm::QueriedNicVport::context).at(prm::NicVportContext::permanent_address),
                          address.bytes.begin());
        return address;
    }
    for (const std::string& name : detail::list_folder(pci_.path + "/net")) {
        if (const auto text = detail::read_line(format("{}/net/{}/address", pci_.path, name)))
            return MacAddress::parse(*text);
    }
    return netdev("reading its address without DevX").address();
}

void KernelPort::set_address(const MacAddress& address) {
    if (address != this->address())
        change(address_, &Netdev::address, &Netdev::set_address, address, "setting its address");
}

unsigned KernelPort::mtu() const {
    if (netdev_) return netdev_->mtu();
    if (!context_.has_devx()) return standard_mtu;
    const unsigned own = devx::query_vport(context_).at(prm::QueriedNicVport::context).get(prm::NicVportContext::mtu);
    return own > card_mtu_overhead ? own - card_mtu_overhead : standard_mtu;
}

void KernelPort::set_mtu(unsigned mtu) {
    if (!mtu_holds_.empty() && mtu < *mtu_holds_.rbegin()) {
        throw Error{EBUSY, format("{}: an MTU of {} is too small for an open stream ring", context_.name(), mtu),
                    format("give {} or more, or close the ring", *mtu_holds_.rbegin())};
    }
    if (mtu != this->mtu()) change(mtu_, &Netdev::mtu, &Netdev::set_mtu, mtu, "setting its MTU");
}

KernelPort::MtuHold KernelPort::hold_mtu(unsigned least) {
    mtu_holds_.insert(least);
    MtuHold hold{nullptr, [this, least](void*) { end_hold(least); }};
    if (const unsigned found = mtu(); found < least) {
        set_mtu(least);
        const bool ours = raised_for_holds_ && raised_for_holds_->made == found;
        raised_for_holds_ = {ours ? raised_for_holds_->found : found, least};
    }
    return hold;
}

void KernelPort::end_hold(unsigned least) noexcept {
    mtu_holds_.erase(mtu_holds_.find(least));
    if (!raised_for_holds_) return;
    const unsigned needed = std::max(raised_for_holds_->found, mtu_holds_.empty() ? 0 : *mtu_holds_.rbegin());
    try_to_put_back([&] {
        if (mtu() == raised_for_holds_->made) set_mtu(raised_for_holds_->made = needed);
    });
    if (mtu_holds_.empty()) raised_for_holds_.reset();
}

Netdev::MtuRange KernelPort::mtu_range() const {
    return netdev_ ? netdev_->mtu_range().value_or(usual_mtu_range) : usual_mtu_range;
}

PauseSettings KernelPort::pause() const { return netdev("reading its pause settings").pause(); }

void KernelPort::set_pause(const PauseSettings& settings) {
    change(pause_, &Netdev::pause, &Netdev::set_pause, settings, "changing its pause settings");
}

Link KernelPort::link() const {
    if (netdev_) return netdev_->link();
    ibv_port_attr port{};
    context_.require_zero(ibv_query_port(context_.get(), 1, &port), "querying the link");
    return {port.state == IBV_PORT_ACTIVE};
}

std::vector<NamedCounter> KernelPort::statistics() const {
    return netdev_ ? netdev_->statistics() : std::vector<NamedCounter>{};
}

void KernelPort::ask_host_for(const ReceiveFilter& filter) {
    const bool whole_modes = filter.promiscuous || filter.all_multicast;
    if (!whole_modes && filter.addresses.empty()) return stop_asking_host();
    if (netdev_) memberships_ = netdev_->listen_to(filter);
    // From inside a virtual function there is no telling whether it is trusted.
    if ((whole_modes || !netdev_) && !std::exchange(trust_explained_, true)) {
        driver_log.notice(
            "{} is a virtual function: it gets frames for other addresses only {}if the host trusts it; on the host, "
            "run: {}",
            context_.name(), netdev_ ? "" : "if its interface asks for them, and ", trust_command(pci_));
    }
}

}  // namespace millrace::mlx5
