// Makes an instruction out of a function of one lane's values, such as `[](T a, T b) -> T`.
#pragma once

#include <limits>
#include <utility>

#include "../machine/warp.h"
#include "../ptx/decoder.h"

namespace sim {

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;
typedef double f64;

template <class T> constexpr Type TYPE = {
    std::is_floating_point_v<T> ? Type::FLOAT : std::is_signed_v<T> ? Type::SIGNED : Type::UNSIGNED, 8 * sizeof(T)};
template <> inline constexpr Type TYPE<bool> = {Type::PREDICATE, 1};

// Calls `decode` with a value of the one of `T` that is `type`. With none, it gives false.
template <class... T> bool with_type(Type type, auto decode) { return ((type == TYPE<T> && decode(T{})) || ...); }

// For instructions that care only about the width.
inline Type as_bits(Type type) { return type.kind == Type::PREDICATE ? type : Type{Type::UNSIGNED, type.bits}; }

template <class T> struct Lanes {
  const Stored<T>* values;
  Lanes(const Warp& warp, Slot slot) : values(warp.values<T>(slot)) {}
  T operator[](int lane) const { return values[lane]; }
};

template <> struct Lanes<bool> {
  Mask mask;
  Lanes(const Warp& warp, Slot slot) : mask(warp.predicate(slot)) {}
  bool operator[](int lane) const { return has_lane(mask, lane); }
};

template <class F, class = decltype(&F::operator())> struct Lanewise;

// All lanes are computed, active or not, so that the host's compiler can use its vectors.
template <class F, class R, class... A> struct Lanewise<F, R (F::*)(A...) const> {
  static constexpr Type RESULT = TYPE<R>, SOURCES[] = {TYPE<A>...};

  static void compute(Warp& warp, Slot to, Lanes<A>... sources) {
    if constexpr (std::is_same_v<R, bool>) {
      Mask result = 0;
      for (int lane = 0; lane < LANES; ++lane) result |= LANE_BITS<>[lane] & -Mask(F()(sources[lane]...));
      warp.set_predicate(to, result);
    } else {
      alignas(32) Stored<R> spare[LANES];
      Stored<R>* results = warp.active == ALL_LANES ? warp.values<R>(to) : spare;
#pragma GCC ivdep
#pragma GCC unroll 4
      for (int lane = 0; lane < LANES; ++lane) results[lane] = F()(sources[lane]...);
      if (results == spare) warp.set(to, spare);
    }
  }

  template <size_t... I> static void unpack(Warp& warp, const Instruction& instruction, std::index_sequence<I...>) {
    compute(warp, instruction.to[0], Lanes<A>(warp, instruction.from[I])...);
  }

  static void step(Warp& warp, const Instruction& instruction) {
    unpack(warp, instruction, std::index_sequence_for<A...>());
  }
};

template <class F> constexpr Step* step_of(F) { return Lanewise<F>::step; }

// Emits `step` on the statement's operands: a result, and then the sources.
void emit_on_operands(Decoder& decoder, Step* step, Type result, const Type* sources, size_t count);

template <class F> bool lanewise(Decoder& decoder, F) {
  typedef Lanewise<F> L;
  return emit_on_operands(decoder, L::step, L::RESULT, L::SOURCES, std::size(L::SOURCES)), true;
}

// Makes the last instruction round as the statement says.
void take_rounding(Decoder& decoder);

}  // namespace sim
