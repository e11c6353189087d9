// Endpoints that a C program adds.
#include <rte_telemetry.h>

#include <list>
#include <memory>
#include <mutex>

#include <millrace/telemetry.hpp>

#include "translation/errors.hpp"

using namespace millrace;
using namespace millrace::dpdk;
using telemetry::Value;

struct rte_tel_data {
    enum class Shape : std::uint8_t { single, array, dict };
    struct Entry {
        std::string name;
        Value value;
        /// In place of `value`. The program may go on filling it.
        const rte_tel_data* container = nullptr;
        std::unique_ptr<rte_tel_data> owned{};
    };

    int start(Shape wanted, rte_tel_value_type type = RTE_TEL_CONTAINER) noexcept {
        *this = {wanted, type};
        return 0;
    }

    /// An array's entries have the name "".
    template <typename Make>
    int add(Shape to, const char* name, rte_tel_value_type type, const Make& make) noexcept {
        if (shape != to || name == nullptr || (to == Shape::array && type != item_type)) return -EINVAL;
        if (entries.size() == (to == Shape::array ? RTE_TEL_MAX_ARRAY_ENTRIES : RTE_TEL_MAX_DICT_ENTRIES))
            return -ENOSPC;
        return or_errno([&] { entries.push_back({name, make()}); });
    }

    int nest(Shape to, const char* name, rte_tel_data* inner, bool kept) noexcept {
        if (inner == nullptr || inner->shape == Shape::single || inner->holds(this)) return -EINVAL;
        if (const int error = add(to, name, RTE_TEL_CONTAINER, [] { return Value{}; })) return error;
        entries.back().container = inner;
        if (!kept) entries.back().owned.reset(inner);
        return 0;
    }

    bool holds(const rte_tel_data* other) const noexcept {
        const auto within = [other](const Entry& entry) {
            return entry.container != nullptr && entry.container->holds(other);
        };
        return other == this || std::ranges::any_of(entries, within);
    }

    Value to_value() const {
        Value::Members members;
        std::vector<Value> items;
        for (const Entry& entry : entries) {
            items.push_back(entry.container != nullptr ? entry.container->to_value() : entry.value);
            members.emplace_back(entry.name, items.back());
        }
        if (shape == Shape::single) return items.empty() ? Value{} : items.front();
        return shape == Shape::array ? Value::list(items) : Value::object(members);
    }

    Shape shape = Shape::single;
    rte_tel_value_type item_type = RTE_TEL_CONTAINER;
    std::vector<Entry> entries{};
};

namespace {

using Shape = rte_tel_data::Shape;

struct OwnEndpoints {
    std::mutex mutex;
    std::list<telemetry::Endpoint> all;
};

int add_endpoint(const char* name, const char* help, const auto& answer) {
    return or_errno([&] {
        const std::string command{&required(name, "the command")};
        const std::lock_guard lock{lasting<OwnEndpoints>().mutex};
        lasting<OwnEndpoints>().all.emplace_back(command, &required(help, "the help"), [=](std::string_view parameter) {
            rte_tel_data reply;
            std::string text{parameter};  // which programs cut up in place
            return answer(command.c_str(), text.empty() ? nullptr : text.data(), &reply) < 0 ? Value{}
                                                                                             : reply.to_value();
        });
    });
}

int add_text(rte_tel_data* data, Shape shape, const char* name, const char* text) {
    return data->add(shape, name, RTE_TEL_STRING_VAL, [text] { return Value{&required(text, "the text")}; });
}

int add_hexadecimal(rte_tel_data* data, Shape shape, const char* name, std::uint64_t value, unsigned bits) {
    return data->add(shape, name, RTE_TEL_STRING_VAL,
                     [=] { return Value{format("0x{:0{}x}", value, std::max((bits + 3) / 4, 1U))}; });
}

}  // namespace

int rte_telemetry_register_cmd(const char* cmd, telemetry_cb fn, const char* help) {
    return fn == nullptr ? -EINVAL : add_endpoint(cmd, help, fn);
}

int rte_telemetry_register_cmd_arg(const char* cmd, telemetry_arg_cb fn, void* arg, const char* help) {
    const auto answer = [=](const char* command, const char* parameter, rte_tel_data* reply) {
        return fn(command, parameter, arg, reply);
    };
    return fn == nullptr ? -EINVAL : add_endpoint(cmd, help, answer);
}

rte_tel_data* rte_tel_data_alloc() { return new (std::nothrow) rte_tel_data; }
void rte_tel_data_free(rte_tel_data* data) { delete data; }

int rte_tel_data_string(rte_tel_data* data, const char* text) {
    data->start(Shape::single);
    return add_text(data, Shape::single, "", text);
}

int rte_tel_data_start_array(rte_tel_data* data, rte_tel_value_type type) { return data->start(Shape::array, type); }
int rte_tel_data_add_array_string(rte_tel_data* data, const char* text) {
    return add_text(data, Shape::array, "", text);
}
int rte_tel_data_add_array_int(rte_tel_data* data, int64_t value) {
    return data->add(Shape::array, "", RTE_TEL_INT_VAL, [value] { return Value{value}; });
}
int rte_tel_data_add_array_uint(rte_tel_data* data, uint64_t value) {
    return data->add(Shape::array, "", RTE_TEL_UINT_VAL, [value] { return Value{value}; });
}
int rte_tel_data_add_array_uint_hex(rte_tel_data* data, uint64_t value, uint8_t bits) {
    return add_hexadecimal(data, Shape::array, "", value, bits);
}
int rte_tel_data_add_array_container(rte_tel_data* data, rte_tel_data* value, int keep) {
    return data->nest(Shape::array, "", value, keep != 0);
}

int rte_tel_data_start_dict(rte_tel_data* data) { return data->start(Shape::dict); }
int rte_tel_data_add_dict_string(rte_tel_data* data, const char* name, const char* text) {
    return add_text(data, Shape::dict, name, text);
}
int rte_tel_data_add_dict_int(rte_tel_data* data, const char* name, int64_t value) {
    return data->add(Shape::dict, name, RTE_TEL_INT_VAL, [value] { return Value{value}; });
}
int rte_tel_data_add_dict_uint(rte_tel_data* data, const char* name, uint64_t value) {
    return data->add(Shape::dict, name, RTE_TEL_UINT_VAL, [value] { return Value{value}; });
}
int rte_tel_data_add_dict_uint_hex(rte_tel_data* data, const char* name, uint64_t value, uint8_t bits) {
    return add_hexadecimal(data, Shape::dict, name, value, bits);
}
int rte_tel_data_add_dict_container(rte_tel_data* data, const char* name, rte_tel_data* value, int keep) {
    return data->nest(Shape::dict, name, value, keep != 0);
}
