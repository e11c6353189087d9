// A data path of one's own: sends numbered frames and checks them as they come back, with nothing but the descriptors
// of direct queues and the formats of <infiniband/mlx5dv.h>. Takes EAL options, and after "--" a number of frames.
// It sends from the first port to the last, so cable two together, or loop one back.
#include <infiniband/mlx5dv.h>

#include <cstdio>
#include <cstring>

#include <millrace/millrace.hpp>

namespace {

using millrace::DirectDescriptors;
using millrace::DirectRing;
using millrace::Error;
using millrace::format;

constexpr unsigned window = 256;  // frames in flight; no ring is smaller
constexpr unsigned burst = 32;
constexpr unsigned inline_bytes = 18;  // the Ethernet header and a tag, which the ConnectX-4 wants inline
constexpr std::uint16_t experimental_type = 0x88b5;

struct [[gnu::packed]] Frame {
    millrace::MacAddress destination, source;
    std::uint16_t type;
    std::uint32_t numbers[16]{};
};

struct alignas(128) Buffer {
    Frame frame;
};

// Orders all that this core does before all that it does next, as the card sees it.
void fence() {
#if defined(__x86_64__)
    asm volatile("mfence" ::: "memory");
#else
    asm volatile("dsb sy" ::: "memory");
#endif
}

template <typename Entry>
Entry* entry_at(const DirectRing& ring, std::uint32_t index) {
    return reinterpret_cast<Entry*>(ring.buffer + std::size_t{index % ring.count} * ring.stride);
}

struct Completions {
    DirectRing ring;
    std::uint32_t index = 0;

    // A copy of the next completion. The card flips the owner bit on each lap.
    std::optional<mlx5_cqe64> take() {
        const unsigned op_own = entry_at<volatile mlx5_cqe64>(ring, index)->op_own;
        if (op_own >> 4 == MLX5_CQE_INVALID || (op_own & MLX5_CQE_OWNER_MASK) != index / ring.count % 2) return {};
        fence();
        const mlx5_cqe64 completion = *entry_at<mlx5_cqe64>(ring, index++);
        fence();
        *ring.record = htobe32(index & 0xffffff);
        if (op_own >> 4 == MLX5_CQE_REQ || op_own >> 4 == MLX5_CQE_RESP_SEND) return completion;
        throw Error{EIO,
                    format("a completion has the syndrome {:#x}", std::bit_cast<mlx5_err_cqe>(completion).syndrome)};
    }
};

// One end's queues and buffers. The memory comes first, as it must outlive the queues.
struct End {
    End(millrace::Eal& eal, const millrace::Port& port)
        : memory{eal.allocate(window * sizeof(Buffer), alignof(Buffer), port.info().socket)},
          queues{port, {.send_blocks = window, .receive_descriptors = window}},
          rings{queues.descriptors()},
          key{queues.register_memory({memory.data(), memory.size()})} {}

    Frame& frame(std::uint32_t number) const { return reinterpret_cast<Buffer*>(memory.data())[number % window].frame; }

    millrace::Memory memory;
    millrace::DirectQueues queues;
    const DirectDescriptors& rings;
    std::uint32_t key;
};

struct Sender : End {
    using End::End;

    // One 64-byte block: a control segment, an Ethernet segment with the inline bytes, and a pointer to the rest.
    struct Descriptor {
        mlx5_wqe_ctrl_seg control;
        mlx5_wqe_eth_seg ethernet;
        mlx5_wqe_data_seg data;
    };

    void post(const Frame& wanted) {
        const auto* const bytes = reinterpret_cast<const std::uint8_t*>(&(frame(posted) = wanted));
        Descriptor& descriptor = *entry_at<Descriptor>(rings.send, posted) = {};
        mlx5dv_set_ctrl_seg(&descriptor.control, posted++, MLX5_OPCODE_SEND, 0, rings.send.number, 0,
                            sizeof descriptor / 16, 0, 0);
        descriptor.ethernet.inline_hdr_sz = htobe16(inline_bytes);
        std::memcpy(descriptor.ethernet.inline_hdr_start, bytes, 2);
        std::memcpy(descriptor.ethernet.inline_hdr, bytes + 2, inline_bytes - 2);
        mlx5dv_set_data_seg(&descriptor.data, sizeof(Frame) - inline_bytes, key,
                            reinterpret_cast<std::uintptr_t>(bytes + inline_bytes));
    }

    // The record first, then the register. Only the last descriptor asks for a completion, which stands for all.
    void ring_doorbell() const {
        mlx5_wqe_ctrl_seg& last = entry_at<Descriptor>(rings.send, posted - 1)->control;
        last.fm_ce_se = MLX5_WQE_CTRL_CQ_UPDATE;
        std::uint64_t start = 0;
        std::memcpy(&start, &last, sizeof start);
        fence();
        *rings.send.record = htobe32(posted & 0xffff);
        fence();
        *reinterpret_cast<volatile std::uint64_t*>(rings.doorbell.page + rings.doorbell.offset) = start;
        fence();
    }

    void reap() {
        while (const auto done = completions.take()) completed += (be16toh(done->wqe_counter) + 1 - completed) & 0xffff;
    }

    Completions completions{rings.send_completions};
    std::uint32_t posted = 0, completed = 0;
};

struct Receiver : End {
    using End::End;

    // Each descriptor keeps its buffer, so posting it again takes only the record. Receive has no doorbell.
    void fill_ring() const {
        for (unsigned i = 0; i < window; ++i) {
            mlx5dv_set_data_seg(entry_at<mlx5_wqe_data_seg>(rings.receive, i), sizeof(Buffer), key,
                                reinterpret_cast<std::uintptr_t>(&frame(i)));
        }
        post();
    }

    void post() const {
        fence();
        *rings.receive.record = htobe32((completions.index + window) & 0xffff);
    }

    Completions completions{rings.receive_completions};
};

void exchange(Sender& sender, Receiver& receiver, Frame model, std::uint32_t count) {
    const auto numbered = [&](std::uint32_t number) {
        for (unsigned i = 0; i < std::size(model.numbers); ++i) model.numbers[i] = number * (i + 1);
        return model;
    };
    const std::uint32_t& received = receiver.completions.index;
    auto last_news = std::chrono::steady_clock::now();
    while (std::min(received, sender.completed) < count) {
        sender.reap();
        const unsigned next = std::min(burst, count - sender.posted);
        if (next != 0 && sender.posted + next - std::min(received, sender.completed) <= window) {
            for (unsigned i = 0; i < next; ++i) sender.post(numbered(sender.posted));
            sender.ring_doorbell();
            last_news = std::chrono::steady_clock::now();
        }
        while (const auto arrival = receiver.completions.take()) {
            const Frame expected = numbered(received - 1);
            if (be32toh(arrival->byte_cnt) != sizeof expected ||
                std::memcmp(&receiver.frame(received - 1), &expected, sizeof expected) != 0) {
                throw Error{EIO, format("frame {} was lost or changed", received - 1)};
            }
            receiver.post();
        }
        if (std::chrono::steady_clock::now() - last_news > std::chrono::seconds{20}) {
            throw Error{ETIMEDOUT, format("only {} frames came back", received), "check the cable and the link"};
        }
    }
}

}  // namespace

int main(int argc, char** argv) try {
    millrace::Eal eal{argc, argv};
    const std::uint32_t count = eal.app_arguments().empty() ? 100'000 : std::stoul(eal.app_arguments()[0]);
    millrace::Devices devices{eal, millrace::builtin_drivers()};
    const millrace::Port first = devices.open(0);
    const auto second = devices.count() > 1 ? std::optional{devices.open(devices.count() - 1)} : std::nullopt;
    const millrace::Port& last = second ? *second : first;

    Sender sender{eal, first};
    Receiver receiver{eal, last};
    receiver.fill_ring();
    receiver.queues.take({millrace::flow::Eth{.type = experimental_type}});
    receiver.queues.up();
    sender.queues.up();
    exchange(sender, receiver, {last.mac_address(), first.mac_address(), htobe16(experimental_type)}, count);
    std::printf("%u frames sent and received\n", count);
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
