// Turns statements into instructions. The files in ../instructions choose the steps.
#pragma once

#include "names.h"

namespace sim {

class Decoder {
 public:
  Decoder(Module& module, Kernel& kernel) : names(module, kernel), kernel(kernel), module(module) {}
  void decode(Routine& routine);

  // Of the present statement. A modifier or a last operand that is never read is an error, so that
  // none is ignored by accident.
  Text opcode;
  bool flushes;  // `.ftz`
  bool take(Text modifier);
  Type take_type();
  Space take_space();
  const Operand& operand(size_t index);
  [[noreturn]] void refuse(const char* why = "is not simulated") const;

  // These add the instructions that adapt a register to `type`, and those for `.ftz` and `.sat`.
  Slot source(const Operand& operand, Type type);
  Slot destination(const Operand& operand, Type type);
  // The reference lasts until the next instruction is added.
  Instruction& emit(Step* step, std::initializer_list<Slot> to = {}, std::initializer_list<Slot> from = {});

  Names names;
  Kernel& kernel;
  // Whether the routine was called, so that `ret` leaves only it.
  bool is_called() const { return depth > 0; }
  static constexpr Text RETURN = "(return)";

 private:
  struct Adapter {
    Step* step;
    Slot to, from;
  };

  void decode_instruction(const Statement& statement);
  void inline_call();

  Module& module;
  const Statement* statement;
  std::vector<Text> modifiers;
  size_t operands_read;
  std::vector<Adapter> afterwards;
  int depth = 0;
};

// Each says whether the present statement is one of its own.
bool decode_access(Decoder&);
bool decode_atomic(Decoder&);
bool decode_bits(Decoder&, Type);
bool decode_comparison(Decoder&);
bool decode_control(Decoder&);
bool decode_conversion(Decoder&);
bool decode_exchange(Decoder&);
bool decode_float(Decoder&, Type);
bool decode_integer(Decoder&, Type);
bool decode_move(Decoder&);

}  // namespace sim
