// Answers on DPDK's telemetry socket.
#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace millrace {
class Eal;
}

namespace millrace::telemetry {

/// Opens the socket until the Eal ends, unless it is open or --no-telemetry is given. Devices calls this.
/// Without a socket it warns and returns, since forwarding matters more.
void serve(Eal& eal);

/// A piece of a reply: null, a truth value, a number, text, a list or an object.
class Value {
public:
    using Members = std::vector<std::pair<std::string, Value>>;

    Value() = default;
    Value(bool truth) : json_{truth ? "true" : "false"} {}
    Value(std::integral auto number) : json_{std::to_string(number)} {}
    Value(double number);
    /// Bytes that are not UTF-8 become U+FFFD.
    Value(std::string_view text);
    Value(const char* text) : Value{std::string_view{text}} {}
    Value(const std::string& text) : Value{std::string_view{text}} {}

    static Value list(const std::vector<Value>& items);
    static Value object(const Members& members);

    const std::string& json() const noexcept { return json_; }

private:
    std::string json_ = "null";
};

/// Answers the requests "NAME" and "NAME,PARAMETER" for as long as it lives.
class Endpoint {
public:
    /// Runs on the telemetry thread, and may not make or destroy an Endpoint. If it throws, or its reply is over
    /// 16384 bytes, the client gets null.
    using Handler = std::function<Value(std::string_view parameter)>;

    /// `name` is like "/app/flows": a slash, then letters, digits, slashes and underscores. Throws an Error if it is
    /// malformed or taken.
    Endpoint(std::string name, std::string help, Handler handler);
    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;
    /// Waits for the handler, if it is running.
    ~Endpoint();

private:
    std::string name_;
};

}  // namespace millrace::telemetry
#pragma GCC visibility pop
