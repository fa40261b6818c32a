#include "plugins/devices/cel/lexer.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>

namespace berth::cel {
namespace {

void append_utf8(std::string& out, std::uint32_t code) {
  const unsigned tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const std::uint32_t lead = tail == 0 ? 0 : 0xFF80U >> tail;
  out += static_cast<char>(lead | code >> (6 * tail));
  for (unsigned left = tail; left > 0; --left) out += static_cast<char>(0x80U | (code >> (6 * (left - 1)) & 0x3FU));
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  Token next() {
    skip_space();
    const char* begin = rest_.data();
    Token token = rest_.empty() ? Token{} : read();
    token.text = {begin, rest_.data()};
    return token;
  }

 private:
  [[noreturn]] void fail(std::string cause) const { throw SyntaxError{rest_.data(), std::move(cause)}; }
  [[nodiscard]] char peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }
  [[nodiscard]] char lower(std::size_t ahead = 0) const { return absl::ascii_tolower(peek(ahead)); }
  [[nodiscard]] bool is_digit(std::size_t ahead = 0) const { return absl::ascii_isdigit(peek(ahead)); }
  [[nodiscard]] bool is_quote(std::size_t ahead = 0) const { return peek(ahead) == '\'' || peek(ahead) == '"'; }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_space() {
    while (true) {
      take(rest_.find_first_not_of(" \t\r\n\f"));
      if (!rest_.starts_with("//")) return;
      take(rest_.find('\n'));
    }
  }

  Token read() {
    if (is_digit() || (peek() == '.' && is_digit(1))) return number();
    if (is_quote()) return string(false, Type::kString);
    if (lower() == 'r' && is_quote(1)) return take(1), string(true, Type::kString);
    if (lower() == 'b' && is_quote(1)) return take(1), string(false, Type::kBytes);
    if (lower() == 'b' && lower(1) == 'r' && is_quote(2)) return take(2), string(true, Type::kBytes);
    if (absl::ascii_isalpha(peek()) || peek() == '_') return name();
    for (const std::string_view sign : {"==", "!=", "<=", ">=", "&&", "||"}) {
      if (rest_.starts_with(sign)) return take(2), Token{Token::Kind::kSign};
    }
    if (std::string_view("()[]{}.,?:+-*/%!<>").find(peek()) == std::string_view::npos) fail("unexpected character");
    take(1);
    return {Token::Kind::kSign};
  }

  Token name() {
    std::size_t length = 1;
    while (absl::ascii_isalnum(peek(length)) || peek(length) == '_') ++length;
    const std::string_view word = take(length);
    if (word == "true" || word == "false") return {Token::Kind::kLiteral, {}, Value::of_bool(word == "true")};
    return {word == "null" ? Token::Kind::kLiteral : word == "in" ? Token::Kind::kSign : Token::Kind::kName};
  }

  template <class T, class... Base>
  T convert(std::size_t length, Base... base) {
    T number{};
    const std::string_view text = rest_.substr(0, length);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base...);
    if (error != std::errc() || end != text.end() || text.size() != length) fail("invalid number");
    take(length);
    return number;
  }

  Token number() {
    const bool hex = peek() == '0' && lower(1) == 'x';
    if (hex) take(2);
    std::size_t length = 0;
    const auto skip_digits = [&](std::size_t from) {
      for (length = from; hex ? absl::ascii_isxdigit(peek(length)) : is_digit(length);) ++length;
    };
    skip_digits(0);
    const std::size_t whole = length;
    if (!hex && peek(length) == '.' && is_digit(length + 1)) skip_digits(length + 1);
    const std::size_t exponent = length + (peek(length + 1) == '+' || peek(length + 1) == '-' ? 2 : 1);
    if (!hex && lower(length) == 'e' && is_digit(exponent)) skip_digits(exponent);
    if (length != whole) return {Token::Kind::kLiteral, {}, Value::of_double(convert<double>(length))};
    const Value value = Value::of_uint(convert<std::uint64_t>(length, hex ? 16 : 10));
    if (lower() != 'u') return {Token::Kind::kInteger, {}, value};
    take(1);
    return {Token::Kind::kLiteral, {}, value};
  }

  Token string(bool raw, Type type) {
    const std::string_view quote = take(peek(1) == peek() && peek(2) == peek() ? 3 : 1);
    std::string text;
    while (!rest_.starts_with(quote)) {
      if (rest_.empty() || (quote.size() == 1 && (peek() == '\n' || peek() == '\r'))) fail("the string does not end");
      const char letter = take(1)[0];
      if (letter == '\\' && !raw) {
        if (type == Type::kBytes && lower() == 'u') fail("invalid escape sequence");
        type == Type::kBytes ? text.push_back(static_cast<char>(escape())) : append_utf8(text, escape());
      } else {
        text += letter;
      }
    }
    take(quote.size());
    return {Token::Kind::kLiteral, {}, Value::of_text(type, std::move(text))};
  }

  std::uint32_t escape() {
    if (const std::size_t at = std::string_view("abfnrtv\\?\"'`").find(peek()); at != std::string_view::npos)
      return take(1), std::string_view("\a\b\f\n\r\t\v\\?\"'`")[at];
    if (peek() >= '0' && peek() <= '3') return convert<std::uint32_t>(3, 8);
    const std::size_t digits = lower() == 'x' ? 2 : peek() == 'u' ? 4 : peek() == 'U' ? 8 : 0;
    if (digits == 0) fail("invalid escape sequence");
    take(1);
    const auto code = convert<std::uint32_t>(digits, 16);
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) fail("invalid code point");
    return code;
  }

  std::string_view rest_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  Lexer lexer(source);
  std::vector<Token> tokens;
  do {
    tokens.push_back(lexer.next());
  } while (tokens.back().kind != Token::Kind::kEnd);
  return tokens;
}

}  // namespace berth::cel
