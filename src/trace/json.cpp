#include "trace/json.h"

namespace tilestitch::trace {

void Json::flush() {
  file_.write(text_);
  text_.clear();
}

void Json::literal(std::string_view text) {
  constexpr std::size_t kBufferBytes = std::size_t{1} << 16;
  if (text_.size() >= kBufferBytes) flush();
  if (needs_comma_) text_ += ',';
  text_ += text;
  needs_comma_ = true;
}

void Json::value(std::string_view text) {
  literal("\"");
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      text_ += c < 16 ? "\\u000" : "\\u001";
      text_ += "0123456789abcdef"[c % 16];
      continue;
    }
    if (c == '"' || c == '\\') text_ += '\\';
    text_ += c;
  }
  text_ += '"';
}

void Json::value(Microseconds time) {
  literal(std::to_string(time.nanoseconds / 1000));
  text_ += '.';
  text_ += std::to_string(1000 + time.nanoseconds % 1000).substr(1);
}

Json& Json::key(std::string_view name) {
  value(name);
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

void Json::open(char bracket) {
  literal({&bracket, 1});
  needs_comma_ = false;
}

void Json::close(char bracket) {
  text_ += bracket;
  needs_comma_ = true;
}

}  // namespace tilestitch::trace
