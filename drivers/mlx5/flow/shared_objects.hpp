#pragma once

#include <map>
#include <memory>

namespace millrace::mlx5 {

/// One object for each key, for as long as anyone holds it. It must outlive the holders.
template <typename Key, typename T>
class SharedObjects {
public:
    /// `make` returns a unique_ptr.
    std::shared_ptr<T> get(const Key& key, const auto& make) {
        if (const auto known = objects_.find(key); known != objects_.end()) return known->second.lock();
        auto made = make();
        const auto place = objects_.try_emplace(key).first;
        std::shared_ptr<T> shared{made.release(), [this, place, destroy = made.get_deleter()](T* object) {
                                      destroy(object);
                                      objects_.erase(place);
                                  }};
        place->second = shared;
        return shared;
    }

    const std::map<Key, std::weak_ptr<T>>& all() const noexcept { return objects_; }

private:
    std::map<Key, std::weak_ptr<T>> objects_;
};

}  // namespace millrace::mlx5
