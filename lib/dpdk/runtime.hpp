// What the rte_* functions share: the process's Eal, and named objects.
#pragma once

#include <rte_eal.h>

#include <map>
#include <mutex>

#include <millrace/eal.hpp>

#include "translation/errors.hpp"

namespace millrace::dpdk {

/// Throws before rte_eal_init().
Eal& eal();

void apply_log_rules(std::span<const LogRule> rules);
/// Adds the telemetry endpoints of named rings.
void publish_rings();
void open_ports();
void close_ports() noexcept;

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
