// eal-user [EAL options] -- MB...: allocates blocks, prints their addresses, and holds them until its input ends.
#include <cstdio>

#include <millrace/detail/text.hpp>
#include <millrace/eal.hpp>

int main(int argc, char** argv) try {
    millrace::Eal eal{argc, argv};
    std::vector<millrace::Memory> blocks;
    for (const std::string& word : eal.app_arguments()) {
        blocks.push_back(eal.allocate(millrace::detail::parse_number("MB", word, 1, UINT32_MAX) << 20));
    }
    std::printf("ready %u", eal.lcore_count());
    for (const millrace::Memory& block : blocks) std::printf(" %p", static_cast<void*>(block.data()));
    std::puts("");
    std::fflush(stdout);
    while (std::getchar() != EOF) {
    }
} catch (const millrace::Error& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
