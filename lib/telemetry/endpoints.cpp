#include "endpoints.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

#include <millrace/error.hpp>

namespace millrace::telemetry {

namespace {

constexpr std::size_t longest_name = 128;

struct Table {
    struct Entry {
        std::string help;
        Endpoint::Handler handler;
    };

    Table() {
        entries["/"] = {"Lists the endpoints", [this](std::string_view) { return names(); }};
        entries["/help"] = {"Explains an endpoint. Parameter: its name", [this](auto name) { return help(name); }};
        entries["/info"] = {"The version, process id and longest reply", [](std::string_view) { return greeting(); }};
    }

    Value names() const {
        std::vector<Value> all;
        for (const auto& [name, entry] : entries) all.emplace_back(name);
        return Value::list(all);
    }

    Value help(std::string_view name) const {
        const auto found = entries.find(name.empty() ? "/help" : name);
        return found == entries.end() ? Value{} : Value::object({{found->first, found->second.help}});
    }

    std::mutex mutex;
    std::map<std::string, Entry, std::less<>> entries;
};

// Never destroyed, as the telemetry thread may outlast main().
Table& table() {
    static Table& only = *new Table;
    return only;
}

Value ask(std::string_view name, std::string_view parameter) {
    const std::lock_guard lock{table().mutex};
    const auto found = table().entries.find(name);
    try {
        if (found != table().entries.end()) return found->second.handler(parameter);
    } catch (const std::exception& error) {
        telemetry_log.info("{}: {}", name, error.what());
    } catch (...) {
        telemetry_log.info("{} has failed", name);
    }
    return {};
}

}  // namespace

Endpoint::Endpoint(std::string name, std::string help, Handler handler) : name_{std::move(name)} {
    const auto allowed = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '/' || letter == '_';
    };
    if (!name_.starts_with('/') || name_.size() > longest_name || !std::ranges::all_of(name_, allowed)) {
        throw Error{EINVAL, format("'{}' cannot name a telemetry endpoint", name_),
                    format("give a slash, then letters, digits, / and _, {} in all at most", longest_name)};
    }
    const std::lock_guard lock{table().mutex};
    if (table().entries.try_emplace(name_, Table::Entry{std::move(help), std::move(handler)}).second) return;
    throw Error{EEXIST, format("there is a telemetry endpoint {} already", name_), "choose another name"};
}

Endpoint::~Endpoint() {
    const std::lock_guard lock{table().mutex};
    table().entries.erase(name_);
}

Value greeting() {
    return Value::object(
        {{"version", "Millrace " MILLRACE_VERSION}, {"pid", getpid()}, {"max_output_len", longest_reply}});
}

std::string reply_to(std::string_view request) {
    const bool whole = request.size() <= longest_request;
    request = request.substr(0, longest_request);
    while (request.ends_with('\n') || request.ends_with('\r')) request.remove_suffix(1);
    const std::string name{request.substr(0, request.find(','))};
    const std::string_view parameter = request.substr(std::min(name.size() + 1, request.size()));
    std::string reply = Value::object({{name, whole ? ask(name, parameter) : Value{}}}).json();
    if (reply.size() <= longest_reply) return reply;
    telemetry_log.warning("the reply to {} has {} bytes, and clients take {}", name, reply.size(), longest_reply);
    return Value::object({{name, {}}}).json();
}

}  // namespace millrace::telemetry
