#include "unit.hpp"

#include <CUnit/Basic.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

#include <millrace/detail/file_descriptor.hpp>

namespace unit {

namespace {

struct Test {
    const char* file;
    const char* name;
    void (*body)();
};

struct Failed {};
struct Skipped {
    std::string reason;
};

std::vector<Test>& tests() {
    static std::vector<Test> all;
    return all;
}

void run_current_test() {
    const auto test = std::find_if(tests().begin(), tests().end(), [](const Test& each) {
        return std::strcmp(each.file, CU_get_current_suite()->pName) == 0 &&
               std::strcmp(each.name, CU_get_current_test()->pName) == 0;
    });
    const unsigned assertions_before = CU_get_number_of_asserts();
    std::string problem;
    try {
        test->body();
        if (CU_get_number_of_asserts() == assertions_before) problem = "the test asserts nothing";
    } catch (const Failed&) {
    } catch (const Skipped& skipped) {
        std::printf("skipped (%s) ", skipped.reason.c_str());
    } catch (const std::exception& error) {
        problem = std::string{"unexpected exception: "} + error.what();
    }
    if (!problem.empty()) CU_assertImplementation(CU_FALSE, 0, problem.c_str(), test->file, "", CU_FALSE);
}

}  // namespace

bool add(const char* file, const char* name, void (*body)()) noexcept {
    tests().push_back({file, name, body});
    return true;
}

void check(bool passed, const char* what, const char* file, unsigned line) {
    CU_assertImplementation(passed ? CU_TRUE : CU_FALSE, line, what, file, "", CU_FALSE);
    if (!passed) throw Failed{};
}

void check_error(const std::function<void()>& action, std::initializer_list<std::string_view> words, const char* file,
                 unsigned line) {
    try {
        action();
    } catch (const millrace::Error& error) {
        const std::string message = error.what();
        for (const std::string_view word : words) {
            check(message.find(word) != std::string::npos,
                  millrace::format("the error \"{}\" lacks \"{}\"", message, word).c_str(), file, line);
        }
        return;
    }
    check(false, "no error was thrown", file, line);
}

void skip(const std::string& reason) { throw Skipped{reason}; }

std::string captured_stderr(const std::function<void()>& action) {
    using millrace::detail::FileDescriptor;
    const FileDescriptor capture{memfd_create("stderr", 0)};
    {
        struct Restore {
            FileDescriptor original{dup(STDERR_FILENO)};
            ~Restore() { dup2(original.get(), STDERR_FILENO); }
        } const restore;
        dup2(capture.get(), STDERR_FILENO);
        action();
    }
    std::string text(lseek(capture.get(), 0, SEEK_END), '\0');
    text.resize(pread(capture.get(), text.data(), text.size(), 0));
    return text;
}

}  // namespace unit

int main(int argc, char** argv) {
    CU_initialize_registry();
    for (const unit::Test& test : unit::tests()) {
        const bool named = std::any_of(argv + 1, argv + argc, [&](const char* word) {
            return std::strstr(test.name, word) != nullptr || std::strstr(test.file, word) != nullptr;
        });
        if (argc > 1 && !named) continue;
        CU_pSuite suite = CU_get_suite(test.file);
        CU_add_test(suite != nullptr ? suite : CU_add_suite(test.file, nullptr, nullptr), test.name,
                    unit::run_current_test);
    }
    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    const bool passed = CU_get_number_of_tests_run() > 0 && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    return passed ? 0 : 1;
}
