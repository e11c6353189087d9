#include <random>

#include <millrace/detail/eal_options.hpp>
#include <millrace/detail/text.hpp>

#include "eal/core_list.hpp"
#include "support/unit.hpp"

using namespace millrace;

namespace {

constexpr std::size_t mb = 1 << 20;

EalConfig parse(std::string_view line, std::string_view app_help = {}) {
    const auto pieces = detail::split(line, ' ');
    const std::vector<std::string> words{pieces.begin(), pieces.end()};
    std::vector<const char*> argv{"app"};
    for (const std::string& word : words) argv.push_back(word.c_str());
    return EalConfig::parse(static_cast<int>(argv.size()), argv.data(), app_help);
}

std::string lcores(std::string_view line) {
    std::string text;
    for (const LcoreConfig& lcore : parse(line).lcores)
        text += format("{}@{} ", lcore.id, detail::format_ranges(lcore.cpus));
    return text;
}

std::string log_rule(std::string_view value) {
    const LogRule rule = parse(format("--log-level={}", value)).log_levels.at(0);
    return format("{} {}", rule.pattern, rule.level);
}

}  // namespace

TEST(lcores_come_as_masks_lists_and_maps) {
    for (const char* line : {"-c 0x3", "-c 3", "-l0-1", "-l 1,0", "-l 1-0", "--lcores 0@0,1@1", "--lcores=0-1"}) {
        CHECK_EQ(lcores(line), "0@0 1@1 ");
    }
    CHECK_EQ(lcores("-l 3,2,1"), "1@1 2@2 3@3 ");
    CHECK_EQ(lcores("-l 128,129"), "128@128 129@129 ");
    CHECK_EQ(lcores("-c 0x300000000000000000000000000000000"), "128@128 129@129 ");
    CHECK_EQ(lcores("--lcores (0-1)@(0,2,4)"), "0@0,2,4 1@0,2,4 ");
    CHECK_EQ(lcores("--lcores 1,2@(5-7),(0,6),7-8,1023@2000"), "0@0,6 1@1 2@5-7 6@0,6 7@7 8@8 1023@2000 ");
}

TEST(a_bad_set_of_lcores_is_refused) {
    for (const char* list :
         {"", "1,", "a", "1-", "1-2-3", "1024", "0@", "0@1@2", "(0", "0)", "0@8192", "0-99999999999"}) {
        CHECK_ERROR(parse(format("--lcores={}", list)), "--lcores cannot be", "1023");
    }
    for (const char* mask : {"0", "0x", "0-1", "g"}) CHECK_ERROR(parse(format("-c {}", mask)), "-c cannot be");
    CHECK_ERROR(parse("-c 1" + std::string(256, '0')), "below 1024");
    CHECK_ERROR(parse("-c 3 -l 0"), "-c and -l both");
}

TEST(a_published_command_line_is_read_in_full) {
    const EalConfig config = parse(
        "-l 1-3 -n4 --main 2 --iova=va -d /x.so --proc-type auto --file-prefix=pg --huge-unlink --in-memory "
        "--no-shconf --no-telemetry --socket-mem 2048,0 -m 512 --huge-dir /mnt/huge -a 05:00.0,mprq_en=1 "
        "--allow auxiliary:mlx5_core.sf.4 --vdev=net_null0 -- -a --rxq 2 --");
    CHECK(config.main_lcore == 2U);
    CHECK_EQ(config.file_prefix, "pg");
    CHECK_EQ(config.huge_dir, "/mnt/huge");
    CHECK(config.no_telemetry && !config.no_huge && !config.no_pci);
    CHECK_EQ(config.memory_limit, 512 * mb);
    CHECK(config.socket_limits == std::vector<std::size_t>{2048 * mb, 0});
    CHECK_EQ(config.allow.at(0).name, "0000:05:00.0");
    CHECK_EQ(config.allow.at(1).name, "mlx5_core.sf.4");
    CHECK_EQ(config.virtual_devices.at(0).name, "net_null0");
    CHECK(config.app_arguments == std::vector<std::string>{"-a", "--rxq", "2", "--"});
}

TEST(a_socket_limit_overrides_socket_memory_in_either_order) {
    CHECK_EQ(parse("--socket-limit 9 --numa-mem 4").socket_limits.at(0), 9 * mb);
    CHECK_EQ(parse("--socket-mem 4 --numa-limit 9").socket_limits.at(0), 9 * mb);
}

TEST(old_spellings_work_with_a_notice_each) {
    EalConfig config;
    const std::string output =
        unit::captured_stderr([&] { config = parse("-w 05:00.0 --pci-whitelist=05:00.1 --master-lcore 1"); });
    CHECK_EQ(output,
             "EAL: -w is an old spelling of -a or --allow\n"
             "EAL: --pci-whitelist is an old spelling of -a or --allow\n"
             "EAL: --master-lcore is an old spelling of --main-lcore\n");
    CHECK_EQ(config.allow.size(), 2U);
    CHECK(config.main_lcore == 1U);
}

TEST(log_levels_come_as_numbers_names_globs_and_expressions) {
    CHECK_EQ(log_rule("10"), "* 8");
    CHECK_EQ(log_rule("ERR"), "* 4");
    CHECK_EQ(log_rule("pmd.net.mlx5:debug"), "pmd.net.mlx5 8");
    CHECK_EQ(log_rule("pmd,8"), "*pmd* 8");
    CHECK_EQ(log_rule("^lib\\.e.l$,info"), "lib.e?l 7");
    CHECK_EQ(log_rule("pmd.*mlx5,1"), "*pmd*mlx5* 1");
    CHECK_ERROR(log_rule("dbug"), "did you mean debug?");
    CHECK_ERROR(log_rule("0"), "no level '0'");
    CHECK_ERROR(log_rule("(a|b),8"), "give a glob");
}

TEST(mistakes_are_refused_with_the_cure) {
    CHECK_ERROR(parse("--proc-type=secondary"), "secondary is not supported", "primary");
    CHECK_ERROR(parse("-l 0 -i"), "unknown option -i", "then --");
    CHECK_ERROR(parse("--rxq=2"), "unknown option --rxq", "then --");
    CHECK_ERROR(parse("--no-hgue"), "did you mean --no-huge?");
    CHECK_ERROR(parse("-no-huge"), "did you mean --no-huge?");
    CHECK_ERROR(parse("--nb-cores=1", "  --nb-cores N  cores\n"), "then --");
    CHECK_ERROR(parse("-m 1G"), "-m cannot be '1G'");
    CHECK_ERROR(parse("--socket-mem 1024,"), "--socket-mem cannot be ''");
    CHECK_ERROR(parse("--file-prefix ../x"), "--file-prefix cannot be");
    CHECK_ERROR(parse("--huge-dir="), "--huge-dir cannot be ''");
    CHECK_EQ(detail::hint_at_eal_option("--no-huge", false), "it is an EAL option, so put it before --");
    CHECK_EQ(detail::hint_at_eal_option("--rxq", false), "");
}

TEST(only_the_options_that_add_up_in_dpdk_may_repeat) {
    const EalConfig config = parse(
        "-a 5:0.0 -w 5:0.1 -b 6:0.0 -b 6:0.1 --vdev net_null0 --vdev net_null1 -d a -d b "
        "--log-level 4 --log-level pmd:8 -n 4 -n 4");
    CHECK(config.allow.size() == 2 && config.block.size() == 2 && config.virtual_devices.size() == 2);
    CHECK_EQ(config.log_levels.size(), 2);
    for (const char* line : {"-l 0 -l 1", "-m 1 -m 2", "--socket-mem 1 --numa-mem 2", "--huge-dir a --huge-dir b",
                             "--main-lcore 0 --main-lcore 1", "--file-prefix a --file-prefix b"}) {
        CHECK_ERROR(parse(line), "given twice");
    }
    CHECK_ERROR(parse("--no-telemetry --telemetry"), "leave one out");
}

TEST(each_of_dpdks_other_options_is_taken_or_refused_by_name) {
    CHECK(parse("--vfio-intr msix --vfio-vf-token x --create-uio-dev --vmware-tsc-map --force-max-simd-bitwidth=512 "
                "--no-pci")
              .no_pci);
    CHECK_ERROR(parse("--force-max-simd-bitwidth=64"), "rx_vec_en=0");
    for (const char* name : {"-s", "-S", "-R", "-A", "--syslog", "--log-color", "--trace", "--huge-worker-stack"})
        CHECK_ERROR(parse(name), format("option {} is not supported", name));
    CHECK_ERROR(parse("--trace-dir=/tmp"), "--trace-dir is not supported");
    CHECK_ERROR(parse("-s 1", "  -s N  size\n"), "then --");
}

TEST(random_values_are_read_or_refused_and_nothing_else) {
    constexpr std::string_view alphabet = "0019a,,-@()[]=:.x*\\^$";
    std::mt19937 random{1};
    unsigned accepted = 0;
    for (int round = 0; round < 2000; ++round) {
        std::string value(random() % 8, ' ');
        for (char& letter : value) letter = alphabet[random() % alphabet.size()];
        for (const char* option : {"--lcores", "--coremask", "--allow", "--log-level", "--socket-mem"}) {
            try {
                parse(format("{}={}", option, value));
                ++accepted;
            } catch (const Error& error) {
                if (error.remedy().empty()) CHECK_EQ(error.cause(), "an error with a remedy");
            }
        }
    }
    CHECK(accepted > 100 && accepted < 5000);
}
