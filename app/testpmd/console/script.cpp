#include "console/script.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/error.hpp>

#include "console/grammar.hpp"

namespace millrace::testpmd {

namespace {

constexpr std::size_t largest_script = std::size_t{256} << 20;

/// Commands start with ASCII, so without a byte-order mark the place of the first zero byte tells.
const char* wide_encoding(std::string_view bytes) {
    if (bytes.size() < 2) return nullptr;
    if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
    if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
    return nullptr;
}

/// What cannot be converted is left as it is, for the parser to refuse.
std::string to_utf8(std::string_view bytes) {
    const char* const encoding = wide_encoding(bytes);
    iconv_t converter = encoding != nullptr ? iconv_open("UTF-8", encoding) : reinterpret_cast<iconv_t>(-1);
    if (converter == reinterpret_cast<iconv_t>(-1)) return std::string{bytes};
    std::string text(bytes.size() * 2, '\0');
    char* from = const_cast<char*>(bytes.data());
    char* to = text.data();
    std::size_t unread = bytes.size(), room = text.size();
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    text.resize(text.size() - room);
    return text.append(from, unread);
}

}  // namespace

std::vector<ScriptLine> split_script(std::string_view bytes, std::string_view path) {
    const std::string text = to_utf8(bytes);
    std::vector<ScriptLine> lines;
    bool continues = false;
    unsigned number = 0;
    for (std::string_view rest = text; !rest.empty();) {
        std::string_view line = rest.substr(0, rest.substr(0, longest_line + 1).find_first_of("\r\n"));
        rest.remove_prefix(line.size());
        if (rest.starts_with("\r\r\n")) rest.remove_prefix(1);  // CRLF, converted twice
        rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest.size(), 1));
        ++number;
        if (line.size() + (continues ? lines.back().text.size() : 0) > longest_line) {
            throw Error{E2BIG, format("{}:{}: the line is longer than {} bytes", path, number, longest_line),
                        "give one command a line"};
        }
        const auto words = split_words(line);
        if (words.empty()) continue;
        if (!continues) lines.push_back({number, {}});
        continues = words.back().ends_with('\\');
        if (continues) line = line.substr(0, &words.back().back() - line.data());
        lines.back().text.append(line).append(continues ? " " : "");
    }
    return lines;
}

std::vector<ScriptLine> read_script(const std::string& path) {
    const detail::FileDescriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    struct stat status {};
    if (file) fstat(file.get(), &status);  // a pipe's size is known only once it has been read
    std::string bytes;
    bytes.reserve(std::min<std::size_t>(status.st_size, largest_script));
    char block[16384];
    while (std::max<std::size_t>(bytes.size(), status.st_size) <= largest_script) {
        const ssize_t count = file ? read(file.get(), block, sizeof block) : -1;
        if (count < 0) throw Error::from_errno(errno, format("cannot read {}", path), "check the path");
        if (count == 0) return split_script(bytes, path);
        bytes.append(block, count);
    }
    throw Error{EFBIG, format("{} is larger than {} bytes", path, largest_script), "split it, and load each part"};
}

}  // namespace millrace::testpmd
