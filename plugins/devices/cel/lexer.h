#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plugins/devices/cel/value.h"

namespace berth::cel {

struct Token {
  enum class Kind : std::uint8_t { kEnd, kName, kSign, kLiteral, kInteger };

  Kind kind = Kind::kEnd;
  std::string_view text;  // A part of the source.
  Value value;            // Of a literal. An integer is unsigned until the parser knows whether a minus precedes it.
};

// Thrown by the lexer and the parser, and caught by Program.
struct SyntaxError {
  const char* at = nullptr;  // Points into the source.
  std::string cause;
};

// The last token is of kind kEnd. Throws SyntaxError.
std::vector<Token> tokenize(std::string_view source);

}  // namespace berth::cel
