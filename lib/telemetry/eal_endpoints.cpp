// The command line, lcores, memory and pools.
#include <millrace/detail/registry.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/eal.hpp>
#include <millrace/mempool.hpp>

#include "endpoints.hpp"
#include "load.hpp"

namespace millrace::telemetry {

namespace {

using detail::Registry;

std::string ratio_of(const LoadMeter::Usage& usage) {
    return format("{:.2f}%", 100.0 * usage.busy_cycles / std::max<std::uint64_t>(usage.total_cycles, 1));
}

Value lcore_info(const Eal& eal, LoadMeter& meter, std::string_view parameter) {
    for (const LcoreConfig& lcore : eal.config().lcores) {
        if (lcore.id != detail::to_number(parameter)) continue;
        Value::Members members{{"lcore_id", lcore.id},
                               {"socket", eal.socket_of(lcore.id)},
                               {"role", "RTE"},
                               {"cpuset", list_of(lcore.cpus)}};
        if (const auto usage = meter.usage_of(lcore.id)) {
            members.insert(members.end(), {{"total_cycles", usage->total_cycles},
                                           {"busy_cycles", usage->busy_cycles},
                                           {"usage_ratio", ratio_of(*usage)}});
        }
        return Value::object(members);
    }
    return {};
}

Value lcore_usage(const Eal& eal, LoadMeter& meter) {
    std::vector<Value> ids, totals, busy, ratios;
    for (const LcoreConfig& lcore : eal.config().lcores) {
        const auto usage = meter.usage_of(lcore.id);
        if (!usage) continue;
        ids.emplace_back(lcore.id);
        totals.emplace_back(usage->total_cycles);
        busy.emplace_back(usage->busy_cycles);
        ratios.emplace_back(ratio_of(*usage));
    }
    return Value::object({{"lcore_ids", Value::list(ids)},
                          {"total_cycles", Value::list(totals)},
                          {"busy_cycles", Value::list(busy)},
                          {"usage_ratio", Value::list(ratios)}});
}

Value zone_list(const Eal& eal) {
    std::vector<Value> numbers(eal.memory_zones().size());
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = i;
    return Value::list(numbers);
}

Value zone_info(const Eal& eal, std::string_view parameter) {
    const std::vector<MemoryZone> zones = eal.memory_zones();
    const std::uint64_t number = detail::to_number(parameter).value_or(zones.size());
    if (number >= zones.size()) return {};
    const MemoryZone& zone = zones[number];
    return Value::object({{"Zone", number},
                          {"Name", zone.name.empty() ? "(unnamed blocks)" : zone.name},
                          {"Length", zone.bytes},
                          {"Address", format("{}", zone.start)},
                          {"Socket", zone.socket},
                          {"Flags", 0},
                          {"Hugepage_size", zone.page_bytes},
                          {"Hugepage_base", format("{}", zone.first_page)},
                          {"Hugepage_used", zone.pages}});
}

Value pool_list(std::string_view /*unused*/) {
    std::vector<Value> names;
    Registry<Mempool>::instance().visit([&](const Mempool& pool) { names.emplace_back(pool.name()); });
    return Value::list(names);
}

Value pool_info(std::string_view name) {
    Value reply;
    Registry<Mempool>::instance().visit([&](const Mempool& pool) {
        if (pool.name() != name) return;
        const std::size_t available = std::min(pool.available(), pool.size());
        reply = Value::object({{"name", pool.name()},
                               {"socket_id", pool.arena().socket()},
                               {"size", pool.max_size()},
                               {"cache_size", pool.cache_size()},
                               {"populated_size", pool.size()},
                               {"avail_count", available},
                               {"in_use_count", pool.size() - available},
                               {"mz_len", pool.arena().size()},
                               {"mz_socket_id", pool.arena().socket()}});
    });
    return reply;
}

}  // namespace

void add_eal_endpoints(std::list<Endpoint>& all, const Eal& eal, LoadMeter& meter) {
    const EalConfig& config = eal.config();
    std::vector<Value> lcores;
    for (const LcoreConfig& lcore : config.lcores) lcores.emplace_back(lcore.id);
    const auto constant = [](const Value& value) { return [value](std::string_view) { return value; }; };
    all.emplace_back("/eal/params", "The command line before --", constant(list_of(config.eal_arguments)));
    all.emplace_back("/eal/app_params", "The command line after --", constant(list_of(config.app_arguments)));
    all.emplace_back("/eal/lcore/list", "The ids of the lcores", constant(Value::list(lcores)));
    all.emplace_back("/eal/lcore/info", "An lcore's node, CPUs and busy cycles. Parameter: its id",
                     [&](std::string_view id) { return lcore_info(eal, meter, id); });
    all.emplace_back("/eal/lcore/usage", "The busy cycles of the lcores that use a queue",
                     [&](std::string_view) { return lcore_usage(eal, meter); });
    all.emplace_back("/eal/memzone_list", "The numbers of the memory zones",
                     [&](std::string_view) { return zone_list(eal); });
    all.emplace_back("/eal/memzone_info", "A zone's size and pages. Parameter: its number",
                     [&](std::string_view number) { return zone_info(eal, number); });
    all.emplace_back("/mempool/list", "The names of the pools", pool_list);
    all.emplace_back("/mempool/info", "A pool's size and use. Parameter: its name", pool_info);
}

}  // namespace millrace::telemetry
