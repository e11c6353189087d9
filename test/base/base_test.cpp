#include <array>

#include <millrace/detail/text.hpp>
#include <millrace/endian.hpp>
#include <millrace/log.hpp>

#include "support/unit.hpp"

using namespace millrace;

TEST(an_error_keeps_cause_and_remedy_apart) {
    const Error error = Error::from_errno(ENOENT, "open x", "create it");
    CHECK_EQ(std::string{error.what()}, "open x: No such file or directory; create it");
    CHECK_EQ(error.cause(), "open x: No such file or directory");
    CHECK_EQ(error.remedy(), "create it");
    CHECK_EQ(error.code().value(), ENOENT);
    CHECK_EQ(Error(EINVAL, "just this").remedy(), "");
}

TEST(format_takes_every_kind_of_argument) {
    CHECK_EQ(format("{} {:#x} {:.1f} {:>3} {}{}", -3, 255U, 0.26, "a", std::string{"{}"}, 'c'), "-3 0xff 0.3   a {}c");
}

TEST(a_number_is_all_of_the_text_or_nothing) {
    CHECK(detail::to_number("010") == 10U);
    CHECK(detail::to_number("0x1F") == 31U);
    for (const char* bad : {"", "2x", "-1", " 1", "0x", "1.5", "18446744073709551616"}) CHECK(!detail::to_number(bad));
    CHECK_ERROR(detail::parse_number("--rxq", "9", 1, 8), "--rxq", "'9'", "1 to 8");
}

TEST(a_misspelling_gets_the_near_word_and_a_stranger_gets_the_list) {
    constexpr std::array<std::string_view, 3> modes{"io", "mac", "macswap"};
    CHECK_EQ(detail::suggest("macswp", modes), "did you mean macswap?");
    CHECK_EQ(detail::suggest("zz", modes), "choose from io, mac, macswap");
}

TEST(log_levels_apply_per_component_and_text_stays_on_its_line) {
    constexpr log::Component driver{"pmd.net.x", "x"};
    constexpr log::Component library{"lib.y", "y"};
    log::set_level(log::Level::debug, "pmd.*");
    const std::string output = unit::captured_stderr([&] {
        driver.debug("{}", "a\nb");
        library.debug("hidden");
        library.warning("shown");
    });
    CHECK_EQ(output, "x: a\\x0ab\ny: warning: shown\n");
}

TEST(big_endian_numbers_put_the_high_byte_first) {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, 4>>(be32{0x01020304});
    CHECK(bytes == std::array<std::uint8_t, 4>{1, 2, 3, 4});
    CHECK_EQ(std::uint64_t{be64{0x0102030405060708}}, 0x0102030405060708U);
}
