#include <millrace/error.hpp>
#include <millrace/packet_pool.hpp>

namespace millrace {

PoolRef::PoolRef(PacketPool& pool) noexcept : pool_{&pool}, lifetime_{pool.lifetime()} {}

PoolRef::operator PacketPool&() const {
    if (!lifetime_.expired()) return *pool_;
    throw Error{EINVAL, is_given() ? "the pool has been destroyed" : "no pool is given", "give one that exists"};
}

}  // namespace millrace
