#pragma once

#include <functional>
#include <mutex>
#include <vector>

namespace millrace::detail {

/// The live objects of one type, such as ports or pools, so that telemetry can find them.
template <typename T>
class Registry {
public:
    /// Never destroyed, as a thread may still look at it while the process exits.
    static Registry& instance() {
        static Registry& only = *new Registry;
        return only;
    }

    /// Runs `edit` on the list while no visit is under way.
    template <typename Edit>
    void change(Edit edit) {
        const std::lock_guard lock{mutex_};
        edit(objects_);
    }
    void add(const T& object) {
        change([&](auto& objects) { objects.push_back(&object); });
    }
    void remove(const T& object) noexcept {
        change([&](auto& objects) { std::erase(objects, &object); });
    }

    /// No object ends while `visitor` has it.
    void visit(const std::function<void(const T&)>& visitor) {
        const std::lock_guard lock{mutex_};
        for (const T* object : objects_) visitor(*object);
    }

private:
    std::mutex mutex_;
    std::vector<const T*> objects_;
};

}  // namespace millrace::detail
