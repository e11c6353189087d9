#include "packet_filter.hpp"

#include <pcap/pcap.h>

#include <cstring>
#include <memory>

#include <millrace/error.hpp>

namespace millrace::app {

PacketFilter::PacketFilter(const std::string& expression) {
    if (expression.empty()) return;
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> compiler{pcap_open_dead(DLT_EN10MB, UINT16_MAX), pcap_close};
    if (!compiler) throw std::bad_alloc{};
    bpf_program program{};
    if (pcap_compile(compiler.get(), &program, expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0) {
        throw Error{EINVAL, format("the filter '{}' is not valid: {}", expression, pcap_geterr(compiler.get())),
                    "write it as for tcpdump: see man pcap-filter"};
    }
    static_assert(sizeof(bpf_insn) == sizeof instructions_[0]);
    instructions_.resize(program.bf_len);
    std::memcpy(instructions_.data(), program.bf_insns, instructions().size());
    pcap_freecode(&program);
}

bool PacketFilter::passes(std::span<const std::byte> frame) const noexcept {
    return instructions_.empty() ||
           bpf_filter(reinterpret_cast<const bpf_insn*>(instructions_.data()),
                      reinterpret_cast<const u_char*>(frame.data()), frame.size(), frame.size()) != 0;
}

}  // namespace millrace::app
