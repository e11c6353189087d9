#include <cmath>

#include "support/unit.hpp"
#include "telemetry/endpoints.hpp"

using namespace millrace::telemetry;

TEST(values_are_json) {
    const Value value = Value::object({{"list", Value::list({-1, UINT64_MAX, 0.5, NAN, true, {}})}, {"a\"", "b"}});
    CHECK_EQ(value.json(), R"({"list":[-1,18446744073709551615,0.5,null,true,null],"a\"":"b"})");
}

TEST(text_stays_text) {
    CHECK_EQ(Value{"\\\n\u00e9\u20ac\U0001f600"}.json(), "\"\\\\\\n\u00e9\u20ac\U0001f600\"");
    // A stray byte, a cut-off character, an overlong one, a surrogate, and one past U+10FFFF.
    for (const auto& [bad, faults] :
         std::initializer_list<std::pair<std::string_view, unsigned>>{{"\x80", 1},
                                                                      {"\xe2\x82", 1},
                                                                      {"\xc0\xaf", 2},
                                                                      {"\xe0\x80\xaf", 3},
                                                                      {"\xed\xa0\x80", 3},
                                                                      {"\xf4\x90\x80\x80", 4}}) {
        std::string replaced;
        for (unsigned i = 0; i < faults; ++i) replaced += "\ufffd";
        CHECK_EQ(Value{bad}.json(), millrace::format("\"{}\"", replaced));
    }
}

TEST(an_endpoint_answers_while_it_lives) {
    {
        const Endpoint echo{"/app/echo", "Says it back", [](std::string_view parameter) { return Value{parameter}; }};
        CHECK_EQ(reply_to("/app/echo,a,b\r\n"), R"({"/app/echo":"a,b"})");
        CHECK_EQ(reply_to("/help,/app/echo"), R"({"/help":{"/app/echo":"Says it back"}})");
        CHECK_EQ(reply_to("/"), R"({"/":["/","/app/echo","/help","/info"]})");
        CHECK_ERROR((Endpoint{"/app/echo", "", {}}), "/app/echo", "already");
    }
    CHECK_EQ(reply_to("/app/echo"), R"({"/app/echo":null})");
    CHECK_ERROR((Endpoint{"/a,b", "", {}}), "'/a,b'", "slash");
}

TEST(a_failure_or_too_long_a_reply_gives_null) {
    const Endpoint failing{"/fail", "", [](std::string_view) -> Value { throw millrace::Error{EIO, "no"}; }};
    const Endpoint large{"/large", "", [](std::string_view) { return Value{std::string(longest_reply, 'x')}; }};
    CHECK_EQ(reply_to("/fail"), R"({"/fail":null})");
    const std::string warning = unit::captured_stderr([] { CHECK_EQ(reply_to("/large"), R"({"/large":null})"); });
    CHECK(warning.find("16384") != std::string::npos);
}
