// The fuzzers' seeds, and all that they ever found, through the same targets.
#include <millrace/detail/text.hpp>

#include "support/unit.hpp"
#include "targets.hpp"

TEST(every_target_keeps_its_promises_on_its_inputs) {
    for (const fuzz::Target& target : fuzz::targets) {
        std::size_t accepted = 0, refused = 0;
        for (const std::string& input : fuzz::read_inputs(target.name)) {
            std::string failure;
            try {
                ++(target.run(input) ? accepted : refused);
            } catch (const std::exception& error) {
                failure = millrace::format("{} on '{}': {}", target.name, input, error.what());
            }
            CHECK_EQ(millrace::detail::printable(failure), "");
        }
        CHECK(accepted != 0 && refused != 0);
    }
}
