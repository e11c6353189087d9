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
    ask(SIOCGIFHWADDR, request, "reading its address");
    if (const unsigned type = request.ifr_hwaddr.sa_family; type != ARPHRD_ETHER && type != ARPHRD_LOOPBACK) {
        throw Error{ENOTSUP, format("{} is not Ethernet: its link type is {}", label_, type),
                    "name an Ethernet interface"};
    }
}

Interface::~Interface() {
    try {
        if (first_mtu_) set_mtu(*first_mtu_);
        if (first_address_) set_address(*first_address_);
    } catch (const std::exception& error) {
        software_log.write(log::Level::warning, error.what());
    }
}

void Interface::ask(unsigned long command, ifreq& request, const char* what) const {
    name_.copy(request.ifr_name, sizeof request.ifr_name - 1);
    if (ioctl(socket_.get(), command, &request) == 0) return;
    const int number = errno;
    throw Error::from_errno(number, format("{}: {}", label_, what),
                            number == EPERM ? "run as root, or give the program CAP_NET_ADMIN" : "");
}

bool Interface::running() const noexcept {
    ifreq request{};
    std::strncpy(request.ifr_name, name_.c_str(), sizeof request.ifr_name - 1);
    return ioctl(socket_.get(), SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_RUNNING) != 0;
}

MacAddress Interface::address() const {
    ifreq request{};
    ask(SIOCGIFHWADDR, request, "reading its address");
    MacAddress address{};
    std::memcpy(&address, request.ifr_hwaddr.sa_data, sizeof address);
    return address;
}

void Interface::set_address(const MacAddress& address) {
    ifreq request{};
    request.ifr_hwaddr.sa_family = ARPHRD_ETHER;
    std::memcpy(request.ifr_hwaddr.sa_data, &address, sizeof address);
    const MacAddress before = this->address();
    ask(SIOCSIFHWADDR, request, "setting its address");
    if (!first_address_) first_address_ = before;
}

unsigned Interface::mtu() const {
    ifreq request{};
    ask(SIOCGIFMTU, request, "reading its MTU");
    return request.ifr_mtu;
}

void Interface::set_mtu(unsigned mtu) {
    const unsigned before = this->mtu();
    if (mtu == before) return;
    ifreq request{};
    request.ifr_mtu = static_cast<int>(mtu);
    ask(SIOCSIFMTU, request, "setting its MTU");
    if (!first_mtu_) first_mtu_ = before;
}

}  // namespace millrace::software
