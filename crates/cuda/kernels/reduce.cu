// Reductions. `how` is a `Reduce` or an `Extreme`.
// Types: u8 i32 u32 i64 f32 f64

#include "lanes.cuh"
#include "packs.cuh"

// A thread's share is added in order, not pairwise, so f32 needs the wider type to stay accurate.
#if IS_FLOAT
typedef f64 Total;
#else
typedef T Total;
#endif

enum Reduce : u32 { SUM, MAX, MIN, MEAN };

// NaN wins.
struct Extreme {
  bool is_max;
  __device__ T operator()(T a, T b) const { return (is_max ? a > b : a < b) || a != a ? a : b; }
};

// One result per block, of the elements of `a`. A sum is of their products with `b`, unless it is null.
KERNEL(fold)(u32 how, PackedWalk<2> walk, const T* a, const T* b, T* out) {
  Extreme extreme = {how == MAX};
  Total total = 0;
  T best = how == SUM ? T(0) : *a;
  FOR_EACH(i, walk.count) {
    WalkedPack<2> pack(walk, i);
    Pack<T> values = pack.read(0, a);
    if (how == SUM) {
      Pack<T> factors = pack.read(1, b, T(1));
      UNROLL for (u32 e = 0; e < PACK; ++e) if (e < pack.len) total = plus<Total>(total, times(values.of[e], factors.of[e]));
    } else {
      UNROLL for (T value : values.of) best = extreme(best, value);
    }
  }
  T result = how == SUM ? T(Team(THREADS).sum(total)) : Team(THREADS).fold(best, extreme);
  if (threadIdx.x == 0) out[blockIdx.x] = result;
}

// A result for each part. A mean is measured from its lane's first value, so that equal values give it
// exactly, and is weighted so that the parts' mean is the whole's.
KERNEL(reduce)(u32 how, Lanes lanes, const T* x, T* out) {
  PartTeam team(lanes, lanes.inner);
  T result = how != SUM && team.end > 0 ? x[team.at(0)] : T(0);
  if (how == MAX || how == MIN) {
    Extreme extreme = {how == MAX};
    team.visit(team.elements(x), [&](u64, T value) { result = extreme(result, value); });
    result = team.fold(result, extreme);
  } else {
    Total total = 0, origin = IS_FLOAT && minus(result, result) == 0 ? result : 0;
    team.visit(team.elements(x), [&](u64, T value) { total = plus(total, minus<Total>(value, origin)); });
    total = team.sum(total);
#if IS_FLOAT
    if (how == MEAN) total = origin + total / lanes.len * lanes.parts;
#endif
    result = T(total);
  }
  if (team.leads()) out[team.item] = result;
}

struct Candidate {
  T value;
  u32 index;
};

// The first NaN of each part, or else its first extreme. It reads `from` and writes `to` in place of `x`
// and `out`, unless they are null.
KERNEL(arg_reduce)(bool is_max, Lanes lanes, const T* x, const Candidate* from, Candidate* to, u32* out) {
  auto beats = [=](T a, T b) { return b == b && !(is_max ? a <= b : a >= b); };
  auto better = [=](Candidate a, Candidate b) {
    return beats(a.value, b.value) || (!beats(b.value, a.value) && a.index < b.index) ? a : b;
  };
  PartTeam team(lanes, lanes.inner);
  Candidate best = {};
  if (team.active && from) {
    best = from[team.at(0)];
    FOR_SHARE(i, team, lanes.len) best = better(best, from[team.at(i)]);
  } else if (team.active) {
    best.value = x[team.at(0)];
    team.visit(team.elements(x), [&](u64 i, T value) {
      if (beats(value, best.value)) best = {value, u32(i)};
    });
  }
  best = team.fold(best, better);
  if (!team.leads()) return;
  if (to) to[team.item] = best;
  else out[team.item] = best.index;
}
