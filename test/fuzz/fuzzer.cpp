// libFuzzer's entry to all the targets. It leaves options with two dashes to us:
//     --target=NAME      which one
//     --prepare=FOLDER   only write its seeds to FOLDER/corpus, and their words to FOLDER/dictionary
#include <cstdio>
#include <fstream>
#include <set>

#include <millrace/log.hpp>

#include "targets.hpp"

namespace {

using millrace::format;

const fuzz::Target* chosen = nullptr;

std::set<std::string> words_of(const std::vector<std::string>& inputs) {
    std::set<std::string> words;
    if (chosen->run == fuzz::packet_type || chosen->run == fuzz::modes) {
        for (const std::string& frame : inputs) {
            for (std::size_t at = 0; at + 2 <= frame.size(); at += 2) words.insert(frame.substr(at, 2));
        }
        return words;
    }
    for (const char* edge : {"0", "-1", "255", "256", "1023", "1024", "65535", "65536", "4294967295", "4294967296",
                             "18446744073709551615", "0x", "nan", "{}", "%s"}) {
        words.insert(edge);
    }
    for (const std::string& text : inputs) {
        for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
            end = std::min(text.find_first_of(" ,=\n", at), text.size());
            if (end > at && end - at < 40) words.insert(text.substr(at, end + 1 - at));
        }
    }
    return words;
}

void prepare(std::string_view folder) {
    const std::vector<std::string> inputs = fuzz::read_inputs(chosen->name);
    for (std::size_t i = 0; i < inputs.size(); ++i) std::ofstream{format("{}/corpus/seed{}", folder, i)} << inputs[i];
    std::ofstream dictionary{format("{}/dictionary", folder)};
    for (const std::string& word : words_of(inputs)) {
        dictionary << '"';
        for (const unsigned char byte : word) dictionary << format("\\x{:02x}", byte);
        dictionary << "\"\n";
    }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
    std::string_view folder;
    for (int i = 1; i < *argc; ++i) {
        const std::string_view word = (*argv)[i];
        if (word.starts_with("--prepare=")) folder = word.substr(word.find('=') + 1);
        for (const fuzz::Target& target : fuzz::targets) {
            if (word == format("--target={}", target.name)) chosen = &target;
        }
    }
    if (chosen == nullptr) {
        std::fputs("no target is chosen; give --target=NAME, for one of the files in test/fuzz/inputs\n", stderr);
        std::exit(EXIT_FAILURE);
    }
    if (!folder.empty()) {
        prepare(folder);
        std::exit(EXIT_SUCCESS);
    }
    millrace::log::set_level(millrace::log::Level::emergency);
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
    chosen->run({bytes, size});
    return 0;
}
