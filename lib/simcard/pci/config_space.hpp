// A PCI function's configuration space: little-endian registers, of which only some bits can be written.
#pragma once

#include <linux/pci_regs.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace simcard {

class ConfigSpace {
public:
    static constexpr unsigned size = 4096;

    ConfigSpace(std::uint16_t vendor, std::uint16_t device, std::uint16_t class_code) {
        define(PCI_VENDOR_ID, 4, std::uint32_t{device} << 16 | vendor);
        define(PCI_COMMAND, 2, 0, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
        define(PCI_CLASS_DEVICE, 2, class_code);
    }

    void define(unsigned offset, unsigned length, std::uint32_t value, std::uint32_t writable = 0) {
        std::memcpy(&bytes_[offset], &value, length);
        std::memcpy(&writable_[offset], &writable, length);
    }
    /// A 32-bit window of memory. Its size shows in the bits that stay zero.
    void define_bar(unsigned offset, std::uint32_t bytes) { define(offset, 4, 0, -bytes); }

    std::uint32_t read(unsigned offset, unsigned length = 4) const {
        std::uint32_t value = 0;
        if (length <= sizeof value && offset + length <= size) std::memcpy(&value, &bytes_[offset], length);
        return value;
    }
    void write(unsigned offset, unsigned length, std::uint32_t value) {
        for (unsigned at = offset; at < offset + length && at < size; ++at, value >>= 8)
            bytes_[at] = (bytes_[at] & ~writable_[at]) | (value & writable_[at]);
    }

private:
    std::array<std::uint8_t, size> bytes_{}, writable_{};
};

}  // namespace simcard
