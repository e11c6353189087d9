#include <nlohmann/json.hpp>

#include <millrace/telemetry.hpp>

namespace millrace::telemetry {

namespace {

using Json = nlohmann::json;

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

Value::Value(double number) : json_{text_of(number)} {}
Value::Value(std::string_view text) : json_{text_of(text)} {}

// Joined as text, since nlohmann's lists and objects take memory in their destructors, and so abort without it.
Value Value::list(const std::vector<Value>& items) {
    Value list;
    list.json_ = "[";
    for (const Value& item : items) list.json_ += (&item == items.data() ? "" : ",") + item.json_;
    list.json_ += ']';
    return list;
}

Value Value::object(const Members& members) {
    Value object;
    object.json_ = "{";
    for (const auto& [name, value] : members)
        object.json_ += (object.json_.size() == 1 ? "" : ",") + text_of(name) + ':' + value.json_;
    object.json_ += '}';
    return object;
}

}  // namespace millrace::telemetry
