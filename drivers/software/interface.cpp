#include "interface.hpp"

#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <millrace/detail/text.hpp>

#include "device.hpp"

namespace millrace::software {

namespace {

std::string suggest_interface(const std::string& name) {
    const std::unique_ptr<struct if_nameindex[], void (*)(struct if_nameindex*)> all{if_nameindex(), if_freenameindex};
    std::vector<std::string_view> names;
    for (std::size_t i = 0; all && all[i].if_name != nullptr; ++i) names.emplace_back(all[i].if_name);
    return detail::suggest(name, names);
}

}  // namespace

Interface::Interface(const std::string& device, const std::string& name)
    : label_{format("{}: {}", device, name)},
      name_{name},
      index_(if_nametoindex(name.c_str())),
      socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)} {
    if (index_ == 0)
        throw Error{ENODEV, format("{}: there is no interface '{}'", device, name), suggest_interface(name)};
    ifreq request{};
    demand(SIOCGIFHWADDR, request, "reading its address");
    if (const unsigned type = request.ifr_hwaddr.sa_family; type != ARPHRD_ETHER && type != ARPHRD_LOOPBACK) {
        throw Error{ENOTSUP, format("{} is not Ethernet: its link type is {}", label_, type),
                    "name an Ethernet interface"};
    }
    address();
    mtu();
}

Interface::~Interface() {
    try {
        if (deleted()) return;
        if (mtu_change_ && mtu() == mtu_change_->after && mtu_change_->before > mtu_change_->after)
            set_mtu(mtu_change_->before);
        if (address_change_ && address() == address_change_->after) set_address(address_change_->before);
    } catch (const std::exception& error) {
        software_log.write(log::Level::warning, error.what());
    }
}

bool Interface::ask(unsigned long command, ifreq& request) const noexcept {
    ifreq named{};
    named.ifr_ifindex = index_;
    if (ioctl(socket_.get(), SIOCGIFNAME, &named) != 0) return false;
    std::memcpy(request.ifr_name, named.ifr_name, sizeof request.ifr_name);
    return command == SIOCGIFNAME || ioctl(socket_.get(), command, &request) == 0;
}

void Interface::demand(unsigned long command, ifreq& request, const char* what) const {
    if (ask(command, request)) return;
    const int number = errno;
    throw Error::from_errno(number, format("{}: {}", label_, what),
                            number == EPERM ? "run as root, or give the program CAP_NET_ADMIN" : "");
}

bool Interface::deleted() const noexcept {
    ifreq request{};
    return !ask(SIOCGIFNAME, request) && errno == ENODEV;
}

bool Interface::running() const noexcept {
    ifreq request{};
    return ask(SIOCGIFFLAGS, request) && (request.ifr_flags & IFF_RUNNING) != 0;
}

MacAddress Interface::address() {
    ifreq request{};
    if (ask(SIOCGIFHWADDR, request)) std::memcpy(&known_address_, request.ifr_hwaddr.sa_data, sizeof known_address_);
    return known_address_;
}

void Interface::set_address(const MacAddress& address) {
    ifreq request{};
    request.ifr_hwaddr.sa_family = ARPHRD_ETHER;
    std::memcpy(request.ifr_hwaddr.sa_data, &address, sizeof address);
    const MacAddress before = address_change_ ? address_change_->before : this->address();
    demand(SIOCSIFHWADDR, request, "setting its address");
    address_change_ = {before, address};
}

unsigned Interface::mtu() noexcept {
    ifreq request{};
    if (ask(SIOCGIFMTU, request)) known_mtu_ = request.ifr_mtu;
    return known_mtu_;
}

void Interface::set_mtu(unsigned mtu) {
    const unsigned before = this->mtu();
    if (mtu == before) return;
    ifreq request{};
    request.ifr_mtu = static_cast<int>(mtu);
    demand(SIOCSIFMTU, request, "setting its MTU");
    known_mtu_ = mtu;
    mtu_change_ = {mtu_change_ ? mtu_change_->before : before, mtu};
}

}  // namespace millrace::software
