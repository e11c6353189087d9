#include <vector>

#include <millrace/detail/options.hpp>

#include "support/unit.hpp"

using namespace millrace;
using detail::OptionValue;

namespace {

std::vector<detail::Option> table(std::string& seen) {
    const auto note = [&seen](const OptionValue& value) { seen += format("{}({})", value.name, value.text); };
    return {
        {"-i --interactive", "", "prompt", note},
        {"-a --auto-start", "", "", note},
        detail::repeatable({"-n", "N", "channels", note}),
        {"--rxq", "N", "queues", note},
        {"--rxq-share", "[=N]", "sharing", note},
        {"--nb-cores --nb-cpus", "COUNT-OF-CORES", "cores", note, "-w --workers"},
        {"--mode", "MODE", "",
         [&seen](const OptionValue& value) {
             seen += format("{}", value.choice({"io", "mac"}));
         }},
    };
}

std::string parsed(const std::vector<std::string>& words, const detail::OptionHint& hint = {}) {
    std::string seen;
    detail::parse_options(table(seen), words, log::Component{"options", "x"}, hint);
    return seen;
}

}  // namespace

TEST(options_are_read_as_getopt_long_would) {
    CHECK_EQ(parsed({"-ia", "-n4", "-in", "5"}), "-i()-a()-n(4)-i()-n(5)");
    CHECK_EQ(parsed({"--rxq", "a=b", "--rxq=a=b"}), "--rxq(a=b)--rxq(a=b)");
    CHECK_EQ(parsed({"--i", "--nb-c=1"}), "--interactive()--nb-cores(1)");
    CHECK_EQ(parsed({"--rxq-share", "--mode=mac"}), "--rxq-share()1");
    CHECK_EQ(parsed({"--rxq-s=2"}), "--rxq-share(2)");
}

TEST(a_second_value_is_refused_under_any_spelling) {
    CHECK_ERROR(parsed({"--rxq=2", "-i", "--rxq", "3"}), "--rxq is given twice, as '2' and as '3'", "leave one out");
    CHECK_ERROR(parsed({"--nb-cores=1", "--nb-cp=2"}), "--nb-cores is given twice, as '1' and as '2'");
    CHECK_ERROR(parsed({"--rxq-share=2", "--rxq-share"}), "twice");
    CHECK_EQ(parsed({"--nb-cores=1", "--nb-cpus=1", "-ii"}), "--nb-cores(1)--nb-cpus(1)-i()-i()");
}

TEST(a_retired_spelling_works_with_a_notice) {
    const std::string output = unit::captured_stderr([] { CHECK_EQ(parsed({"-w2"}), "-w(2)"); });
    CHECK_EQ(output, "x: -w is an old spelling of --nb-cores or --nb-cpus\n");
}

TEST(each_mistake_on_a_command_line_gets_its_correction) {
    CHECK_ERROR(parsed({"--nbcores=1"}), "unknown option --nbcores", "did you mean --nb-cores?");
    CHECK_ERROR(parsed({"--crc-strip"}), "unknown option --crc-strip", "--help");
    CHECK_ERROR(parsed({"--rx=1"}), "ambiguous", "--rxq, --rxq-share");
    CHECK_ERROR(parsed({"-rxq=1"}), "two dashes", "did you mean --rxq=1?");
    CHECK_ERROR(parsed({"-nb-cores=1"}), "did you mean --nb-cores=1?");
    CHECK_ERROR(parsed({"rxq=1"}), "unexpected argument", "did you mean --rxq=1?");
    for (const char* pasted : {"\u2013rxq=1", "\u2014rxq=1", "-\u2013rxq=1", "\u2013-rxq=1", "\u2013\u2013rxq=1"}) {
        CHECK_ERROR(parsed({pasted}), "typographic dash", "did you mean --rxq=1?");
    }
    CHECK_ERROR(parsed({"\u2013i"}), "did you mean -i?");
    CHECK_ERROR(parsed({"--rxq"}), "--rxq needs a value");
    CHECK_ERROR(parsed({"--rxq", "--interactive"}), "--rxq needs a value");
    CHECK_ERROR(parsed({"--interactive=1"}), "takes no value");
    CHECK_ERROR(parsed({"--mode=mc"}), "--mode cannot be 'mc'", "did you mean mac?");
    for (const char* stray : {"", "-", "--", "--=", "-z", "---i"}) CHECK_ERROR(parsed({stray}), "--");
}

TEST(a_hint_says_where_a_stranger_belongs) {
    const auto hint = [](std::string_view name, bool near) { return near ? "" : format("move {}", name); };
    CHECK_ERROR(parsed({"--no-huge=1"}, hint), "move --no-huge");
    CHECK_ERROR(parsed({"--rxz"}, hint), "did you mean --rxq?");
}

TEST(help_comes_from_the_table) {
    std::string seen;
    CHECK_EQ(detail::option_help(table(seen)),
             "  -i, --interactive             prompt\n"
             "  -n N                          channels\n"
             "  --rxq N                       queues\n"
             "  --rxq-share[=N]               sharing\n"
             "  --nb-cores, --nb-cpus COUNT-OF-CORES\n"
             "                                cores\n");
}
