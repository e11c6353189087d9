// What `-d` loads. DPDK's interface for drivers changes with each release, and a driver built for another would bring a
// second DPDK into the process. So this links none, and loads the build for the one that is running.
#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>
#include <millrace/log.hpp>

namespace millrace {

namespace {

constexpr std::string_view build_prefix = "plugin-for-", build_suffix = ".so";

// Such as "22.11".
std::string running_release() {
    const char* eal = nullptr;
    const auto note_eal = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
        if (std::string_view{library->dlpi_name}.find("/librte_eal.so") != std::string_view::npos)
            *static_cast<const char**>(found) = library->dlpi_name;
        return 0;
    };
    dl_iterate_phdr(note_eal, &eal);
    void* const version = eal != nullptr ? dlsym(dlopen(eal, RTLD_LAZY | RTLD_NOLOAD), "rte_version") : nullptr;
    if (version == nullptr) {
        throw Error{ENOTSUP, "this program does not use DPDK's shared libraries",
                    "link it with $(pkg-config --variable=plugin_archive millrace-dpdk), or build DPDK's own programs "
                    "with -Ddefault_library=shared"};
    }
    const std::string text = reinterpret_cast<const char* (*)()>(version)();  // "DPDK 22.11.11"
    return text.substr(text.find_first_of("0123456789"), std::size("22.11") - 1);
}

void load_driver() {
    Dl_info self{};
    dladdr(&build_prefix, &self);
    const std::string_view path = self.dli_fname;
    const std::string folder{path.substr(0, path.rfind('/') + 1)};
    const std::string release = running_release();
    const std::vector<std::string> names = detail::list_folder(folder);
    std::vector<std::string_view> built;
    for (const std::string_view name : names) {
        if (!name.starts_with(build_prefix) || !name.ends_with(build_suffix)) continue;
        built.push_back(name.substr(build_prefix.size(), name.size() - build_prefix.size() - build_suffix.size()));
        if (built.back() != release) continue;
        if (dlopen(format("{}{}", folder, name).c_str(), RTLD_NOW) != nullptr) return;
        throw Error{ELIBACC, dlerror(), "install what is missing, or build Millrace again against this DPDK"};
    }
    throw Error{ENOTSUP,
                format("this program has DPDK {}, and the plug-in was built for {}", release,
                       built.empty() ? "none" : detail::join(built, " and ")),
                "build Millrace with that DPDK's libdpdk-dev installed, or with -Ddpdk_sdk=ITS_PREFIX"};
}

// To go on would be to run DPDK's driver in place of the one that was asked for.
[[gnu::constructor]] void load_or_end() try { load_driver(); } catch (const std::exception& error) {
    log::Component{"pmd.net.millrace", "net_millrace"}.error("{}", error.what());
    std::_Exit(EXIT_FAILURE);
}

}  // namespace

}  // namespace millrace
