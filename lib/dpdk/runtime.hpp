// What the rte_* functions share: the process's Eal, named objects, and the way from exceptions to error numbers.
#pragma once

#include <rte_eal.h>

#include <map>
#include <mutex>

#include <millrace/eal.hpp>

namespace millrace::dpdk {

inline constexpr log::Component dpdk_log{"lib.dpdk", "dpdk"};

/// Throws before rte_eal_init().
Eal& eal();

void apply_log_rules(std::span<const LogRule> rules);
/// Adds the telemetry endpoints of named rings.
void publish_rings();
void open_ports();
void close_ports() noexcept;

/// DPDK's programs may exit while their lcores run, so what those use is never destroyed.
template <typename T>
T& lasting() {
    static T* const instance = new T;
    return *instance;
}

/// Within a handler: logs the exception, sets rte_errno, and returns the negative of that.
int report_failure() noexcept;

/// What `action` returns, or 0 if it returns nothing; a negative errno if it throws.
template <typename Action>
int or_errno(const Action& action) noexcept {
    try {
        if constexpr (std::is_void_v<decltype(action())>) {
            action();
            return 0;
        } else {
            return static_cast<int>(action());
        }
    } catch (...) {
        return report_failure();
    }
}

/// The same, but a failure is -1.
template <typename Action>
int or_minus_one(const Action& action) noexcept {
    return std::max(or_errno(action), -1);
}

template <typename Action>
auto or_null(const Action& action) noexcept {
    decltype(action()) result = nullptr;
    or_errno([&] { result = action(); });
    return result;
}

template <typename T>
T& required(T* pointer, const char* what) {
    if (pointer == nullptr) throw Error{EINVAL, format("{} is a null pointer", what)};
    return *pointer;
}

/// The rings, the pools or the zones of the process. A T has a `name` array.
template <typename T>
class Registry {
public:
    template <typename Make>
    T* add(const char* name, std::size_t name_size, const Make& make) {
        const std::string key{&required(name, "the name")};
        if (key.size() >= name_size) {
            throw Error{ENAMETOOLONG, format("the name '{}' is too long", key),
                        format("keep to {} bytes", name_size - 1)};
        }
        const std::lock_guard lock{mutex_};
        if (objects_.contains(key)) throw Error{EEXIST, format("the name '{}' is taken", key), "choose another"};
        std::unique_ptr<T> made = make();
        rte_strlcpy(made->name, name, sizeof made->name);
        return objects_.emplace(key, std::move(made)).first->second.get();
    }

    T* find(const char* name) {
        const std::lock_guard lock{mutex_};
        if (const auto found = objects_.find(name != nullptr ? name : ""); found != objects_.end())
            return found->second.get();
        rte_errno = ENOENT;
        return nullptr;
    }

    /// No object ends while `visitor` has it.
    template <typename Visitor>
    void visit(const Visitor& visitor) {
        const std::lock_guard lock{mutex_};
        for (const auto& [name, object] : objects_) visitor(*object);
    }

    bool remove(const void* object) {
        const std::lock_guard lock{mutex_};
        return std::erase_if(objects_, [&](const auto& each) { return each.second.get() == object; }) != 0;
    }

private:
    std::mutex mutex_;
    std::map<std::string, std::unique_ptr<T>> objects_;
};

}  // namespace millrace::dpdk
