// Splits PTX into words and punctuation. A dot begins a new word, so `ld.f32` is `ld` and `.f32`.
#pragma once

#include <cctype>
#include <cstdlib>

#include "../simulator.h"
#include "syntax.h"

namespace sim {

class Tokens {
 public:
  explicit Tokens(Text text) : rest(text) { next(); }

  // Empty at the end.
  Text peek() const { return token; }
  bool at_modifier() const { return token.starts_with('.'); }
  bool at_number() const { return token == "-" || (!token.empty() && isdigit(token[0])); }
  // The text from `first` to the last token that was taken.
  Text since(Text first) const { return {first.data(), taken.data() + taken.size()}; }

  Text next() {
    taken = token;
    skip_space_and_comments();
    size_t length = !rest.empty();
    if (rest.starts_with('"')) {
      length = rest.find('"', 1) + 1;
    } else if (length && (rest[0] == '.' || is_letter(rest[0]))) {
      while (length < rest.size() && is_letter(rest[length])) ++length;
    }
    token = rest.substr(0, length);
    rest.remove_prefix(length);
    return taken;
  }

  bool accept(Text wanted) { return token == wanted && (next(), true); }

  void expect(Text wanted) {
    if (!accept(wanted)) unexpected();
  }

  // An integer, or the bits of a float such as `0f3F800000`.
  uint64_t number() {
    if (accept("-")) return -number();
    if (!at_number()) unexpected();
    bool is_float = token.starts_with("0f") || token.starts_with("0d");
    return strtoull(next().data() + 2 * is_float, nullptr, is_float ? 16 : 0);
  }

  // Takes all up to the brace that closes the present one.
  Text braces() {
    Text first = token;
    expect("{");
    for (int depth = 1; depth > 0; next()) {
      if (token.empty()) unexpected();
      depth += (token == "{") - (token == "}");
    }
    return since(first);
  }

  [[noreturn]] void unexpected() const {
    fail("the PTX cannot be read at `%s`", (std::string(token) += rest.substr(0, rest.find('\n'))).c_str());
  }

 private:
  static bool is_letter(char c) { return isalnum(c) || c == '_' || c == '$' || c == '%'; }

  void skip_space_and_comments() {
    while (!rest.empty() && (isspace(rest[0]) || rest.starts_with("//"))) {
      rest.remove_prefix(rest[0] == '/' ? std::min(rest.find('\n'), rest.size()) : 1);
    }
  }

  Text taken, token, rest;
};

}  // namespace sim
