// From the text of a module to its variables, routines and statements.

#include <cstring>

#include "tokens.h"

namespace sim {

Type Type::named(Text modifier) {
  if (modifier == ".pred") return {PREDICATE, 1};
  if (modifier == ".bf16") return {BRAIN_FLOAT, 16};
  size_t letter = Text("busf").find(modifier.substr(1, 1));
  Text bits = modifier.substr(std::min<size_t>(2, modifier.size()));
  if (letter == Text::npos || (bits != "8" && bits != "16" && bits != "32" && bits != "64")) return {};
  const Kind kinds[] = {UNSIGNED, UNSIGNED, SIGNED, FLOAT};
  return {kinds[letter], atoi(bits.data())};
}

Space space_named(Text modifier) {
  if (modifier == ".reg") return Space::REGISTER;
  if (modifier == ".global") return Space::GLOBAL;
  if (modifier == ".const") return Space::CONSTANT;
  if (modifier == ".shared") return Space::SHARED;
  if (modifier == ".local") return Space::LOCAL;
  return modifier == ".param" ? Space::PARAMETER : Space::GENERIC;
}

// The first part of a declaration, such as `.shared .align 4 .b8`.
static Variable parse_kind(Tokens& tokens) {
  Variable kind;
  kind.space = space_named(tokens.peek());
  if (kind.space == Space::GENERIC) tokens.unexpected();
  tokens.next();
  if (tokens.accept(".align")) kind.alignment = tokens.number();
  kind.type = Type::named(tokens.peek());
  if (kind.type.kind == Type::NONE) tokens.unexpected();
  tokens.next();
  kind.bytes = kind.type.bits / 8;
  kind.alignment = std::max(kind.alignment, kind.bytes);
  return kind;
}

// The second part, such as `table[2] = {1, 2}`.
static Variable parse_variable(Tokens& tokens, Variable variable) {
  size_t element = variable.bytes;
  variable.name = tokens.next();
  if (tokens.accept("<")) variable.numbered = tokens.number(), tokens.expect(">");
  while (tokens.accept("[")) variable.bytes *= tokens.at_number() ? tokens.number() : 0, tokens.expect("]");
  if (variable.space == Space::GLOBAL || variable.space == Space::CONSTANT) variable.contents.resize(variable.bytes);
  if (tokens.accept("=")) {
    bool is_list = tokens.accept("{");
    size_t filled = 0;
    do {
      if (filled + element > variable.contents.size()) tokens.unexpected();
      uint64_t value = tokens.number();
      memcpy(&variable.contents[filled], &value, element);
      filled += element;
    } while (is_list && tokens.accept(","));
    if (is_list) tokens.expect("}");
  }
  return variable;
}

static std::vector<Variable> parse_parameters(Tokens& tokens) {
  std::vector<Variable> parameters;
  if (!tokens.accept("(")) return parameters;
  for (; !tokens.accept(")"); tokens.accept(",")) parameters.push_back(parse_variable(tokens, parse_kind(tokens)));
  return parameters;
}

static Operand parse_operand(Tokens& tokens) {
  Operand operand;
  if (tokens.accept("[")) {
    operand = parse_operand(tokens);
    tokens.expect("]");
  } else if (tokens.accept("{") || tokens.accept("(")) {
    for (; !tokens.accept("}") && !tokens.accept(")"); tokens.accept(","))
      operand.parts.push_back(parse_operand(tokens));
  } else if (tokens.at_number()) {
    operand.number = tokens.number();
  } else {
    operand.negated = tokens.accept("!");
    operand.name = tokens.next();
    if (operand.name.empty()) tokens.unexpected();
    if (tokens.accept(".x") || tokens.accept(".y") || tokens.accept(".z")) operand.name = tokens.since(operand.name);
    if (tokens.accept("+")) operand.number = tokens.number();
    if (tokens.accept("|")) return {.parts = {operand, parse_operand(tokens)}};
  }
  return operand;
}

static Statement parse_statement(Tokens& tokens) {
  if (tokens.accept(".pragma")) return tokens.next(), tokens.expect(";"), parse_statement(tokens);
  if (tokens.accept("{")) return {Statement::OPEN};
  if (tokens.accept("}")) return {Statement::CLOSE};
  Statement statement;
  Text first = tokens.peek();
  if (tokens.at_modifier()) {
    statement.kind = Statement::DECLARATION;
    Variable kind = parse_kind(tokens);
    // Each thread has its own arguments for a call.
    if (kind.space == Space::PARAMETER) kind.space = Space::LOCAL;
    do statement.variables.push_back(parse_variable(tokens, kind));
    while (tokens.accept(","));
  } else {
    if (tokens.accept("@")) statement.guard = parse_operand(tokens);
    statement.name = tokens.next();
    if (tokens.accept(":")) return {Statement::LABEL, first, first};
    while (tokens.at_modifier()) statement.modifiers.push_back(tokens.next());
    for (; tokens.peek() != ";"; tokens.accept(",")) statement.operands.push_back(parse_operand(tokens));
  }
  statement.text = tokens.since(first);
  tokens.expect(";");
  return statement;
}

std::vector<Statement>& Routine::body() {
  if (parsed.empty()) {
    for (Tokens tokens(source); !tokens.peek().empty();) parsed.push_back(parse_statement(tokens));
  }
  return parsed;
}

static Routine parse_routine(Tokens& tokens) {
  Routine routine;
  routine.results = parse_parameters(tokens);
  routine.name = tokens.next();
  routine.parameters = parse_parameters(tokens);
  if (tokens.accept(".maxntid")) {
    for (routine.most_threads = tokens.number(); tokens.accept(",");) routine.most_threads *= tokens.number();
  }
  while (tokens.accept(".minnctapersm") || tokens.accept(".maxnreg")) tokens.number();
  if (!tokens.accept(";")) routine.source = tokens.braces();
  return routine;
}

Module::Module(const char* ptx) : text(ptx) {
  for (Tokens tokens(text); !tokens.peek().empty();) {
    if (tokens.accept(".visible") || tokens.accept(".extern") || tokens.accept(".weak")) continue;
    if (tokens.accept(".version")) {
      tokens.next(), tokens.next();
    } else if (tokens.accept(".target") || tokens.accept(".address_size")) {
      tokens.next();
    } else if (tokens.accept(".entry") || tokens.accept(".func")) {
      Routine routine = parse_routine(tokens);
      if (!routine.source.empty()) routines[routine.name] = routine;
    } else {
      Variable variable = parse_variable(tokens, parse_kind(tokens));
      variables[variable.name] = variable;
      tokens.expect(";");
    }
  }
}

}  // namespace sim
