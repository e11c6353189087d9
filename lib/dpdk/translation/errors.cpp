#include "errors.hpp"

namespace millrace::dpdk {

int report_failure() noexcept {
    int number = ENOMEM;
    try {
        throw;
    } catch (const std::system_error& error) {
        number = error.code().value();
        dpdk_log.write(log::Level::error, error.what());
    } catch (const std::bad_alloc&) {
        dpdk_log.write(log::Level::error, "out of memory");
    } catch (const std::exception& error) {
        dpdk_log.write(log::Level::error, error.what());
    }
    rte_errno = number;
    return -number;
}

}  // namespace millrace::dpdk
