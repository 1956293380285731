// PTX as it is written. Every name is a view of its module's text.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sim {

typedef std::string_view Text;

struct Type {
  enum Kind : char { NONE, UNSIGNED, SIGNED, FLOAT, BRAIN_FLOAT, PREDICATE } kind = NONE;
  int bits = 0;

  bool operator==(const Type&) const = default;
  // From a modifier such as `.f32`. Plain bits count as unsigned.
  static Type named(Text modifier);
};

enum class Space : char { GENERIC, REGISTER, GLOBAL, CONSTANT, SHARED, LOCAL, PARAMETER };
// From a modifier such as `.shared`. Any other gives GENERIC.
Space space_named(Text modifier);

struct Variable {
  Text name;
  Space space = Space::GENERIC;
  Type type;
  size_t alignment = 0;
  size_t bytes = 0;            // 0 for shared memory whose size the launch gives
  size_t numbered = 0;         // 5 for the registers `%r<5>`
  std::vector<char> contents;  // of a global or constant variable
};

struct Operand {
  Text name;                   // empty for a number or a list
  uint64_t number = 0;         // its bits, or an offset from the name
  bool negated = false;        // `!p`
  std::vector<Operand> parts;  // of `{a, b}`, `(a, b)` or `a|b`
};

struct Statement {
  enum Kind { INSTRUCTION, DECLARATION, LABEL, OPEN, CLOSE } kind = INSTRUCTION;
  Text text;
  Text name;  // the opcode or the label
  Operand guard;
  std::vector<Text> modifiers;
  std::vector<Operand> operands;
  std::vector<Variable> variables;
};

// An entry point, or a function that one calls.
struct Routine {
  Text name;
  std::vector<Variable> results, parameters;
  uint64_t most_threads = 1024;
  Text source;

  // A process uses few of a module's routines, so each is parsed when it is first asked for.
  std::vector<Statement>& body();
  std::vector<Statement> parsed;
};

struct Module {
  explicit Module(const char* ptx);
  Module(const Module&) = delete;

  const std::string text;
  std::map<Text, Variable> variables;
  std::map<Text, Routine> routines;
};

}  // namespace sim
