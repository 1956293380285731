// What the names in a routine stand for. Registers and variables get their places on first use.
#pragma once

#include <optional>

#include "kernel.h"

namespace sim {

struct Register {
  Slot slot;
  Type type;
};

class Names {
 public:
  Names(Module& module, Kernel& kernel);

  // Braces open a scope, and so does a call.
  void open() { scopes.emplace_back(); }
  void close();
  void declare(Variable& variable) { scopes.back().declared[variable.name] = &variable; }
  // Makes a function's parameter another name for its caller's variable.
  void alias(Text name, Variable& variable) { scopes.back().declared[name] = &variable; }

  Variable* variable(Text name);
  Address address_of(Variable& variable);
  std::optional<Register> find_register(Text name);
  Slot temporary(Type type);
  Slot constant(uint64_t value, Type type);
  Slot carry;  // the flag that `.cc` sets

  // Labels the next instruction.
  void label(Text name) { scopes.back().labels[name] = kernel.code.size(); }
  // Points the last instruction at a label, which may come later.
  void jump_to(Text name) { scopes.back().jumps.push_back({kernel.code.size() - 1, name}); }

 private:
  struct Scope {
    std::map<Text, Variable*> declared;
    std::map<Text, Register> registers;
    std::map<Text, size_t> labels;
    std::vector<std::pair<size_t, Text>> jumps;
  };

  std::optional<Register> coordinate(Text name);

  Kernel& kernel;
  std::vector<Scope> scopes;
  std::map<std::pair<uint64_t, int>, Slot> constants;
};

}  // namespace sim
