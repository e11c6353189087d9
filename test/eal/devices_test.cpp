#include <millrace/eal.hpp>

#include "scratch.hpp"
#include "support/unit.hpp"

using namespace millrace;

namespace {

/// The devices that an Eal settles on; "none" if it is to use no PCI device at all.
std::string allowed(const EalConfig& config) {
    std::string names;
    unit::captured_stderr([&] {
        const Eal eal{config};
        if (eal.config().no_pci) names = "none";
        for (const DeviceRequest& request : eal.config().allow) names += request.name + " ";
    });
    return names;
}

}  // namespace

TEST(a_pci_address_has_a_full_and_a_short_form) {
    for (const auto& [text, full] : {std::pair{"05:00.0", "0000:05:00.0"},
                                     {"C0DE:AF:1F.7", "c0de:af:1f.7"},
                                     {"2:0:2.0", "0002:00:02.0"},
                                     {"10000:01:00.0", "10000:01:00.0"}}) {
        CHECK_EQ(PciAddress::parse(text).value_or(PciAddress{}).to_string(), full);
    }
    for (const char* bad : {"", "eth0", "05:00", "05:20.0", "05:00.8", "100:00.0", "0:0:0:0.0", "05:00.0 ", ":00.0"}) {
        CHECK(!PciAddress::parse(bad));
    }
}

TEST(device_arguments_keep_their_order_and_their_brackets) {
    const auto request = DeviceRequest::parse("pci:05:00.0,representor=[0,2-3],flag,,file=a=b,file=c,");
    CHECK_EQ(request.name, "0000:05:00.0");
    CHECK(request.arguments ==
          decltype(request.arguments){{"representor", "[0,2-3]"}, {"flag", ""}, {"file", "a=b"}, {"file", "c"}});
    CHECK_ERROR(DeviceRequest::parse(",a=1"), "has no name");
    CHECK_ERROR(DeviceRequest::parse("x,=1"), "without a key");
    CHECK_ERROR(DeviceRequest::parse("x,a=[1"), "brackets");
}

TEST(the_scan_reads_the_sysfs_that_the_environment_names) {
    const unit::Tree tree;
    const std::string card = "/bus/pci/devices/0000:81:00.0";
    tree.write(card + "/vendor", "0x15b3");
    tree.write(card + "/device", "0x101d");
    tree.write(card + "/class", "0x020000");
    tree.write(card + "/numa_node", "1");
    CHECK_EQ(symlink("../../drivers/mlx5_core", (tree.root + card + "/driver").c_str()), 0);
    tree.write("/bus/pci/devices/0000:05:00.0/numa_node", "-1");
    tree.write("/other/0001:00:00.0/vendor", "0x8086");

    const unit::Variable root{"SYSFS_PATH", tree.root};
    const std::vector<PciDevice> devices = scan_pci();
    CHECK_EQ(devices.size(), 2U);
    CHECK(devices[0].socket == any_socket && devices[0].kernel_driver.empty());
    const PciDevice& found = devices[1];
    CHECK_EQ(format("{} {:x} {:x} {:06x} {} {}", found.address.to_string(), found.vendor, found.device,
                    found.class_code, found.socket, found.kernel_driver),
             "0000:81:00.0 15b3 101d 020000 1 mlx5_core");
    CHECK_EQ(found.path, tree.root + card);

    const unit::Variable folder{"SYSFS_PCI_DEVICES", tree.root + "/other"};
    CHECK_EQ(scan_pci().at(0).vendor, 0x8086);
}

TEST(a_pod_gets_the_devices_of_its_device_plugin) {
    const unit::Variable second{"PCIDEVICE_NVIDIA_COM_B", "0000:05:00.4"};
    const unit::Variable first{"PCIDEVICE_NVIDIA_COM_A", "0000:05:00.3,0000:05:00.2"};
    const unit::Variable info{"PCIDEVICE_NVIDIA_COM_A_INFO", R"({"0000:05:00.3":{"generic":{}}})"};
    CHECK_EQ(allowed({}), "0000:05:00.3 0000:05:00.2 0000:05:00.4 ");
    CHECK_EQ(allowed({.allow = {{"06:00.0"}}}), "0000:06:00.0 ");
    CHECK_EQ(allowed({.block = {{"05:00.2"}}}), "0000:05:00.3 0000:05:00.4 ");
    CHECK_EQ(allowed({.block = {{"05:00.2"}, {"05:00.3"}, {"05:00.4"}}}), "none");
    CHECK_EQ(allowed({.no_pci = true}), "none");

    const unit::Variable bad{"PCIDEVICE_X", "eth0"};
    CHECK_ERROR(allowed({}), "PCIDEVICE_X holds 'eth0'", "-a");
}

TEST(contradictory_device_lists_are_refused) {
    CHECK_ERROR(allowed({.allow = {{"05:00.0"}, {"0000:05:00.0"}}}), "-a names 0000:05:00.0 twice");
    CHECK_ERROR(allowed({.allow = {{"05:00.0"}}, .block = {{"05:00.1"}}}), "-a and -b");
    CHECK_ERROR(allowed({.no_pci = true, .allow = {{"05:00.0"}}}), "-a and --no-pci");
    CHECK_ERROR(allowed({.block = {{"05:00"}}}), "-b cannot be '05:00'");
}
