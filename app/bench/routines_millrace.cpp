#include <millrace/checksum.hpp>
#include <millrace/millrace.hpp>
#include <millrace/ring.hpp>
#include <millrace/toeplitz.hpp>

#include "routines.hpp"

namespace millrace::bench {

namespace {

Toeplitz make_toeplitz() {
    std::uint8_t key[rss_key_bytes];
    fill_randomly(key, sizeof key);
    return Toeplitz{key};
}

class MillraceSide {
public:
    using Packet = Mbuf;

    explicit MillraceSide(Eal& eal) : eal_{eal}, pool_{eal, {.packets = pool_elements, .cache_size = pool_cache}} {}

    bool allocate(Mbuf** packets) { return pool_.allocate({packets, batch}); }
    static void free(Mbuf** packets) { free_packets({packets, batch}); }
    bool get(void** elements) { return pool_.get_bulk(std::span{elements, batch}); }
    void put(void* const* elements) { pool_.put_bulk(std::span{elements, batch}); }
    bool enqueue(void** elements, unsigned count) { return ring_.enqueue_bulk({elements, count}) != 0; }
    bool dequeue(void** elements, unsigned count) { return ring_.dequeue_bulk({elements, count}) != 0; }
    std::uint32_t hash(const Tuple& tuple) const { return toeplitz_.hash(tuple.bytes); }
    static std::uint16_t sum(const std::uint8_t* bytes, std::size_t length) {
        return ones_complement_sum({bytes, length});
    }

    void launch(std::function<void()> job) { eal_.launch(1, std::move(job)); }
    void wait() { eal_.wait_all(); }

private:
    Eal& eal_;
    PacketPool pool_;
    Ring<void*, Producers::single, Consumers::single> ring_{ring_elements};
    Toeplitz toeplitz_ = make_toeplitz();
};

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) try {
    millrace::Eal eal{argc, argv};
    millrace::bench::MillraceSide side{eal};
    eal.run_on_main([&] { millrace::bench::Routines{side}.run(argv[argc - 1]); });
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
