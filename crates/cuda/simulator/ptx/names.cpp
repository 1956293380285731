#include "names.h"

namespace sim {

Names::Names(Module& module, Kernel& kernel) : kernel(kernel), scopes(1) {
  carry = temporary({Type::PREDICATE, 1});
  for (auto& [name, variable] : module.variables) declare(variable);
  for (Variable& parameter : kernel.routine->parameters) declare(parameter), address_of(parameter);
}

void Names::close() {
  Scope scope = std::move(scopes.back());
  scopes.pop_back();
  for (auto [from, name] : scope.jumps) {
    if (scope.labels.contains(name)) {
      kernel.code[from].number = scope.labels[name] - from;
    } else if (scopes.size() > 1) {
      scopes.back().jumps.push_back({from, name});
    } else {
      fail("the PTX has no label %s", std::string(name).c_str());
    }
  }
}

Variable* Names::variable(Text name) {
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    auto found = scope->declared.find(name);
    if (found != scope->declared.end()) return found->second->space == Space::REGISTER ? nullptr : found->second;
  }
  return nullptr;
}

Address Names::address_of(Variable& variable) {
  auto is_dynamic = [](const Variable* variable) { return variable->space == Space::SHARED && variable->bytes == 0; };
  for (size_t i = 0; i < kernel.variables.size(); ++i) {
    Variable* placed = kernel.variables[i];
    if (placed == &variable || (is_dynamic(placed) && is_dynamic(&variable))) return kernel.address_of(i);
  }
  kernel.variables.push_back(&variable);
  return kernel.address_of(kernel.variables.size() - 1);
}

std::optional<Register> Names::find_register(Text name) {
  Text stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (auto known = scope->registers.find(name); known != scope->registers.end()) return known->second;
    auto found = scope->declared.find(name);
    if (found == scope->declared.end()) {
      found = scope->declared.find(stem);
      if (found == scope->declared.end() || size_t(atol(name.data() + stem.size())) >= found->second->numbered)
        continue;
    }
    if (found->second->space != Space::REGISTER) return {};
    return scope->registers[name] = {temporary(found->second->type), found->second->type};
  }
  return coordinate(name);
}

std::optional<Register> Names::coordinate(Text name) {
  const std::pair<Text, Preset::Kind> kinds[] = {{"%tid.", Preset::THREAD},
                                                 {"%ntid.", Preset::BLOCK_SIZE},
                                                 {"%ctaid.", Preset::BLOCK},
                                                 {"%nctaid.", Preset::GRID_SIZE},
                                                 {"%laneid", Preset::LANE}};
  const Type u32 = {Type::UNSIGNED, 32};
  if (name == "WARP_SZ") return Register{constant(LANES, u32), u32};
  for (auto [prefix, kind] : kinds) {
    if (!name.starts_with(prefix)) continue;
    kernel.coordinates.push_back({kind, kind == Preset::LANE ? 0 : uint64_t(name.back() - 'x'), u32, temporary(u32)});
    return scopes.front().registers[name] = {kernel.coordinates.back().slot, u32};
  }
  return {};
}

Slot Names::temporary(Type type) {
  Slot slot = kernel.register_bytes;
  // A predicate is padded, to keep the others aligned for the host's vectors.
  kernel.register_bytes += type.kind == Type::PREDICATE ? 32 : LANES * (type.bits == 64 ? 8 : 4);
  return slot;
}

Slot Names::constant(uint64_t value, Type type) {
  auto [place, is_new] = constants.try_emplace({value, type.bits});
  if (is_new) kernel.constants.push_back({Preset::NUMBER, value, type, place->second = temporary(type)});
  return place->second;
}

}  // namespace sim
