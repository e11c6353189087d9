#include "installation.hpp"

#include <dlfcn.h>

#include <filesystem>

#include <millrace/error.hpp>

namespace simcard {
namespace {

namespace fs = std::filesystem;
using millrace::Error;
using millrace::format;

constexpr const char* library_name = "libmillrace-sim.so.0";

/// Both folders are relative to the launcher's own, unless they are absolute.
std::string find_file(const std::string& name, const char* in_build, const char* installed) {
    const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
    for (const char* folder : {in_build, installed}) {
        if (fs::exists(here / folder / name)) return fs::canonical(here / folder / name);
    }
    throw Error{ENOENT, format("{} is missing", (here / installed / name).string()), "install Millrace again"};
}

void prepend(const char* variable, const std::string& value) {
    const char* before = std::getenv(variable);
    setenv(variable, (before != nullptr && *before != '\0' ? value + ":" + before : value).c_str(), 1);
}

}  // namespace

std::string find_helper(const std::string& name) { return find_file(name, "linux", HELPERS_FROM_BINDIR); }

std::string find_library() { return find_file(library_name, "../../lib/simcard", LIBDIR_FROM_BINDIR); }

std::string preloadable(const std::string& library, const RunFolder& folder) {
    // LD_PRELOAD has no way to quote these.
    if (library.find_first_of(" :") == std::string::npos) return library;
    std::string alias = format("{}/{}", folder.path(), library_name);
    if (alias.find_first_of(" :") == std::string::npos && symlink(library.c_str(), alias.c_str()) == 0) return alias;
    throw Error{EINVAL, format("{} cannot be preloaded", library), "set TMPDIR to a folder without a space or colon"};
}

void preload(const std::string& library) {
    prepend("LD_PRELOAD", library);
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    // If the card itself was built with AddressSanitizer, the runtime has to come first in every program.
    Dl_info runtime{};
    if (dladdr(dlsym(RTLD_DEFAULT, "__asan_init"), &runtime) != 0 && std::strstr(runtime.dli_fname, ".so") != nullptr) {
        prepend("LD_PRELOAD", runtime.dli_fname);
    }
}

}  // namespace simcard
