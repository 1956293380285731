#include "decoder.h"

#include <algorithm>

namespace sim {

Kernel decode(Module& module, Routine& entry) {
  Kernel kernel{&entry};
  Decoder(module, kernel).decode(entry);
  return kernel;
}

void Decoder::decode(Routine& routine) {
  for (Statement& next : routine.body()) {
    if (next.kind == Statement::OPEN) names.open();
    if (next.kind == Statement::CLOSE) names.close();
    if (next.kind == Statement::LABEL) names.label(next.name);
    if (next.kind == Statement::INSTRUCTION) decode_instruction(next);
    for (Variable& variable : next.variables) names.declare(variable);
  }
  // The last brace is a `ret`, so that no thread runs past the code.
  static const Statement last = {.text = "}", .name = "ret"};
  decode_instruction(last);
}

void Decoder::decode_instruction(const Statement& next) {
  statement = &next, opcode = next.name, modifiers = next.modifiers, operands_read = 0;
  flushes = take(".ftz");
  if (opcode == "call") return inline_call();
  bool known = decode_move(*this) || decode_access(*this) || decode_atomic(*this) || decode_control(*this) ||
               decode_exchange(*this) || decode_comparison(*this) || decode_conversion(*this);
  if (!known) {
    Type type = take_type();
    known = decode_float(*this, type) || decode_integer(*this, type) || decode_bits(*this, type);
  }
  if (!known || !modifiers.empty() || operands_read < next.operands.size()) refuse();
  for (Adapter adapter : afterwards) emit(adapter.step, {adapter.to}, {adapter.from});
  afterwards.clear();
}

// `call (results), function, (arguments)`, where the results may be missing.
void Decoder::inline_call() {
  if (!statement->guard.name.empty()) refuse();
  if (depth == 16) refuse("is recursive, which is not simulated");
  bool has_results = operand(0).name.empty();
  auto found = module.routines.find(operand(has_results).name);
  if (found == module.routines.end()) refuse("calls a function that the module lacks");
  Routine& callee = found->second;
  auto bind = [&](const std::vector<Variable>& parameters, size_t list) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      Variable* given = i < operand(list).parts.size() ? names.variable(operand(list).parts[i].name) : nullptr;
      if (!given) refuse();
      names.alias(parameters[i].name, *given);
    }
  };
  names.open();
  bind(callee.results, 0);
  bind(callee.parameters, has_results + 1);
  ++depth, decode(callee), --depth;
  names.label(RETURN);
  names.close();
}

bool Decoder::take(Text modifier) { return std::erase(modifiers, modifier); }

Type Decoder::take_type() {
  for (auto at = modifiers.begin(); at != modifiers.end(); ++at) {
    if (Type type = Type::named(*at); type.kind != Type::NONE) return modifiers.erase(at), type;
  }
  refuse();
}

Space Decoder::take_space() {
  for (Text modifier : modifiers) {
    if (Space space = space_named(modifier); space != Space::GENERIC) return take(modifier), space;
  }
  return Space::GENERIC;
}

const Operand& Decoder::operand(size_t index) {
  if (index >= statement->operands.size()) refuse("lacks an operand");
  operands_read = std::max(operands_read, index + 1);
  return statement->operands[index];
}

void Decoder::refuse(const char* why) const {
  fail("in %s, `%s` %s", std::string(kernel.routine->name).c_str(), std::string(statement->text).c_str(), why);
}

Instruction& Decoder::emit(Step* step, std::initializer_list<Slot> to, std::initializer_list<Slot> from) {
  const Operand& guard = statement->guard;
  auto predicate =
      guard.name.empty() ? Register{names.constant(1, {Type::PREDICATE, 1})} : names.find_register(guard.name);
  if (!predicate) refuse("has an unknown guard");
  Instruction instruction = {.run = step, .guard = predicate->slot, .flip = guard.negated ? ALL_LANES : 0};
  std::copy(to.begin(), to.end(), instruction.to);
  std::copy(from.begin(), from.end(), instruction.from);
  instruction.text = statement->text;
  return kernel.code.emplace_back(instruction);
}

}  // namespace sim
