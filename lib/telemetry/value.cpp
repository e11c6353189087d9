#include <algorithm>
#include <cmath>

#include <millrace/detail/format.hpp>
#include <millrace/telemetry.hpp>

namespace millrace::telemetry {

namespace {

/// The bytes of the well-formed character that `text` starts with (RFC 3629), or 0.
std::size_t character_length(std::string_view text) {
    const auto byte = [&](std::size_t i) -> unsigned { return static_cast<unsigned char>(text[i]); };
    const unsigned lead = byte(0);
    if (lead < 0x80) return 1;
    const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
    const unsigned least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    const unsigned most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (std::size_t i = 2; i < length; ++i) {
        if ((byte(i) & 0xc0) != 0x80) return 0;
    }
    return byte(1) >= least && byte(1) <= most ? length : 0;
}

}  // namespace

Value::Value(double number) : json_{std::isfinite(number) ? format("{}", number) : "null"} {}

Value::Value(std::string_view text) : json_{"\""} {
    while (!text.empty()) {
        const std::size_t length = character_length(text);
        const unsigned first = static_cast<unsigned char>(text[0]);
        if (first == '"' || first == '\\') json_ += '\\';
        if (length == 0 || first < ' ') {
            json_ += format("\\u{:04x}", length == 0 ? 0xfffd : first);
        } else {
            json_ += text.substr(0, length);
        }
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    json_ += '"';
}

Value Value::list(const std::vector<Value>& items) {
    std::string inside;
    for (const Value& item : items) inside.append(inside.empty() ? "" : ",").append(item.json_);
    Value list;
    list.json_ = format("[{}]", inside);
    return list;
}

Value Value::object(const Members& members) {
    std::string inside;
    for (const auto& [name, value] : members) {
        inside += format("{}{}:{}", inside.empty() ? "" : ",", Value{name}.json_, value.json_);
    }
    Value object;
    object.json_ = format("{{{}}}", inside);
    return object;
}

}  // namespace millrace::telemetry
