#include <nlohmann/json.hpp>

#include <millrace/telemetry.hpp>

namespace millrace::telemetry {

namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

Value::Value(double number) : json_{text_of(number)} {}
Value::Value(std::string_view text) : json_{text_of(text)} {}

Value Value::list(const std::vector<Value>& items) {
    Json::array_t all;
    for (const Value& item : items) all.push_back(Json::parse(item.json_));
    Value list;
    list.json_ = text_of(all);
    return list;
}

Value Value::object(const Members& members) {
    Json::object_t all;
    for (const auto& [name, value] : members) all.emplace_back(name, Json::parse(value.json_));
    Value object;
    object.json_ = text_of(all);
    return object;
}

}  // namespace millrace::telemetry
