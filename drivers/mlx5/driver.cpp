#include "driver.hpp"

#include "adapter.hpp"

namespace millrace::mlx5 {

namespace {

constexpr std::uint16_t mellanox = 0x15b3;

constexpr Model models[] = {
    {0x1013, "ConnectX-4"},         {0x1014, "ConnectX-4 VF", true},
    {0x1015, "ConnectX-4 Lx"},      {0x1016, "ConnectX-4 Lx VF", true},
    {0x1017, "ConnectX-5"},         {0x1018, "ConnectX-5 VF", true},
    {0x1019, "ConnectX-5 Ex"},      {0x101a, "ConnectX-5 Ex VF", true},
    {0x101b, "ConnectX-6"},         {0x101c, "ConnectX-6 VF", true},
    {0x101d, "ConnectX-6 Dx"},      {0x101e, "ConnectX VF", true},
    {0x101f, "ConnectX-6 Lx"},      {0x1021, "ConnectX-7"},
    {0x1023, "ConnectX-8"},         {0x1025, "ConnectX-9"},
    {0x1027, "ConnectX-10"},        {0xa2d2, "BlueField"},
    {0xa2d3, "BlueField VF", true}, {0xa2d6, "BlueField-2"},
    {0xa2dc, "BlueField-3"},        {0xa2df, "BlueField-4"},
};

const Model* model_of(const PciDevice& device) {
    for (const Model& model : models) {
        if (device.vendor == mellanox && device.device == model.pci_id) return &model;
    }
    return nullptr;
}

}  // namespace

bool matches(const PciDevice& device) { return model_of(device) != nullptr; }

std::unique_ptr<detail::Adapter> probe(Environment& environment, const PciDevice& device,
                                       const DeviceRequest& request) {
    return std::make_unique<Adapter>(environment, device, *model_of(device), request);
}

}  // namespace millrace::mlx5
