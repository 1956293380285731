// ld, st, atom and red.

#include <algorithm>

#include "../machine/locate.h"
#include "lanewise.h"

namespace sim {

template <class T, Use USE> static void load(Warp& warp, const Instruction& instruction) {
  char* places[LANES];
  locate(warp, instruction, instruction.count * sizeof(T), USE, places);
  for (int i = 0; i < instruction.count; ++i) {
    alignas(32) Stored<T> spare[LANES];
    Stored<T>* values = warp.active == ALL_LANES ? warp.values<T>(instruction.to[i]) : spare;
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; ++lane) values[lane] = reinterpret_cast<T*>(places[lane])[i];
    if (values == spare) warp.set(instruction.to[i], spare);
  }
}

template <class T> static void store(Warp& warp, const Instruction& instruction) {
  char* places[LANES];
  locate(warp, instruction, instruction.count * sizeof(T), Use::WRITE, places);
  for (int i = 0; i < instruction.count; ++i) {
    Lanes<T> values(warp, instruction.from[i + 1]);
    for (int lane = 0; lane < LANES; ++lane) reinterpret_cast<T*>(places[lane])[i] = values[lane];
  }
}

// `F` gives the new value from the old and the two operands.
template <class T, class F> static void update(Warp& warp, const Instruction& instruction) {
  char* places[LANES];
  locate(warp, instruction, sizeof(T), Use::ATOMIC, places);
  Lanes<T> a(warp, instruction.from[1]), b(warp, instruction.from[2]);
  T old[LANES];
  for (int i = 0; i < LANES; ++i) {
    int lane = warp.grid.is_reversed ? LANES - 1 - i : i;
    T& place = *reinterpret_cast<T*>(places[lane]);
    place = F()(old[lane] = place, a[lane], b[lane]);
  }
  warp.set(instruction.to[0], old);
}

static Instruction& emit_access(Decoder& d, Step* step, const Operand& address) {
  Slot base = d.source({address.name}, TYPE<u64>);
  Instruction& instruction = d.emit(step, {}, {base});
  instruction.number = address.number, instruction.space = d.take_space();
  return instruction;
}

bool decode_access(Decoder& d) {
  bool loads = d.opcode == "ld" || d.opcode == "ldu";
  if (!loads && d.opcode != "st") return false;
  for (Text hint : {".volatile", ".ca", ".cg", ".cs", ".lu", ".cv", ".wb", ".wt"}) d.take(hint);
  size_t count = d.take(".v4") ? 4 : d.take(".v2") ? 2 : 1;
  Type type = d.take_type();
  if (!loads || type.kind != Type::SIGNED) type = as_bits(type);

  Step* step = nullptr;
  with_type<u8, s8, u16, s16, u32, s32, u64, s64>(type, [&]<class T>(T) {
    return step = !loads          ? store<std::make_unsigned_t<T>>
                  : d.take(".nc") ? load<T, Use::READ_ONLY_CACHE>
                                  : load<T, Use::READ>;
  });
  const Operand& data = d.operand(loads ? 0 : 1);
  if (!step || std::max<size_t>(data.parts.size(), 1) != count) return false;
  Slot slots[4];
  for (size_t i = 0; i < count; ++i) {
    const Operand& element = data.parts.empty() ? data : data.parts[i];
    slots[i] = loads ? d.destination(element, type) : d.source(element, type);
  }
  Instruction& instruction = emit_access(d, step, d.operand(loads ? 1 : 0));
  instruction.count = count;
  std::copy_n(slots, count, loads ? instruction.to : instruction.from + 1);

  auto note = [&](Space space, size_t& narrowest) {
    if (instruction.space == space || instruction.space == Space::GENERIC)
      narrowest = std::min(narrowest, count * type.bits / 8);
  };
  if (!loads) {
    note(Space::SHARED, d.kernel.narrowest_shared_store);
    note(Space::GLOBAL, d.kernel.narrowest_global_store);
  }
  return true;
}

template <class T> static Step* take_update(Decoder& d) {
  auto step = []<class F>(F) -> Step* { return update<T, F>; };
  if (d.take(".add")) return step([](T old, T a, T) { return old + a; });
  if constexpr (std::is_integral_v<T>) {
    if (d.take(".min")) return step([](T old, T a, T) { return std::min(old, a); });
    if (d.take(".max")) return step([](T old, T a, T) { return std::max(old, a); });
  }
  if constexpr (std::is_unsigned_v<T>) {
    if (d.take(".and")) return step([](T old, T a, T) { return old & a; });
    if (d.take(".or")) return step([](T old, T a, T) { return old | a; });
    if (d.take(".xor")) return step([](T old, T a, T) { return old ^ a; });
    if (d.take(".exch")) return step([](T, T a, T) { return a; });
    if (d.take(".inc")) return step([](T old, T most, T) { return old >= most ? 0 : old + 1; });
    if (d.take(".dec")) return step([](T old, T most, T) { return old == 0 || old > most ? most : old - 1; });
  }
  return nullptr;
}

// `red` is an `atom` without the result.
bool decode_atomic(Decoder& d) {
  if (d.opcode != "atom" && d.opcode != "red") return false;
  for (Text order : {".relaxed", ".gpu", ".sys"}) d.take(order);
  Type type = d.take_type();
  bool compares = d.take(".cas"), has_result = d.opcode == "atom";
  Step* step = nullptr;
  with_type<u32, s32, u64, s64, f32, f64>(type, [&]<class T>(T) {
    auto swap = [](T old, T expected, T value) { return old == expected ? value : old; };
    return step = compares ? update<T, decltype(swap)> : take_update<T>(d);
  });
  if (!step) return false;
  Slot a = d.source(d.operand(has_result + 1), type), b = compares ? d.source(d.operand(3), type) : a;
  Slot result = has_result ? d.destination(d.operand(0), type) : d.names.temporary(type);
  Instruction& instruction = emit_access(d, step, d.operand(has_result));
  instruction.to[0] = result, instruction.from[1] = a, instruction.from[2] = b;
  return true;
}

}  // namespace sim
