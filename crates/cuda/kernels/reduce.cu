// Reductions. `how` is a `Reduce` or an `Extreme`.
// Types: u8 i32 u32 i64 f32 f64

// A thread's share is added in order, not pairwise, so f32 needs the wider type to stay accurate.
#if IS_FLOAT
typedef f64 Total;
#else
typedef T Total;
#endif

enum Reduce : u32 { SUM, MAX, MIN, MEAN };

struct Combine {
  u32 how;

  __device__ Total operator()(Total a, Total b) const {
    return how == MAX ? maximum(a, b) : how == MIN ? minimum(a, b) : plus(a, b);
  }

  // Any of the values can start an extreme.
  __device__ Total start(const T* first) const { return how == MAX || how == MIN ? Total(*first) : Total(0); }
};

// One result per block, of the elements of `a`, or of their products with `b` unless it is null.
KERNEL(fold)(u32 how, Walk walk, const T* a, const T* b, T* out) {
  Combine combine = {how};
  Total total = combine.start(a);
  FOR_EACH(i, walk.count) {
    Offsets at = locate(walk, i);
    total = combine(total, b ? times(a[at.of[0]], b[at.of[1]]) : a[at.of[0]]);
  }
  total = Team(THREADS).fold(total, combine);
  if (threadIdx.x == 0) out[blockIdx.x] = T(total);
}

// From `[outer, len, inner]` to `[outer, parts, inner]`. A mean is measured from its column's first
// value, so that equal values give it exactly, and is weighted so that the parts' mean is the whole's.
KERNEL(reduce)(u32 how, u64 outer, u64 len, u64 inner, u64 parts, u32 team_size, const T* x, T* out) {
  Team team(team_size, inner > 1);
  Combine combine = {how};
  bool active = team.item < outer * parts * inner;
  Total total = 0, origin = 0;
  if (active) {
    u64 row = team.item / inner, o = row / parts, part = row - o * parts;
    const T* column = x + o * len * inner + (team.item - row * inner);
    total = combine.start(column);
    if (how == MEAN && len > 0 && minus(*column, *column) == 0) origin = *column;
    NO_UNROLL for (u64 i = part * team.size + team.member; i < len; i += parts * team.size) {
      total = combine(total, minus<Total>(column[i * inner], origin));
    }
  }
  total = team.fold(total, combine);
#if IS_FLOAT
  if (how == MEAN) total = origin + total / len * parts;
#endif
  if (active && team.member == 0) out[team.item] = T(total);
}

struct Candidate {
  T value;
  u32 index;
};

// From `[outer, len, inner]` to `[outer, inner]`: the first NaN, or else the first extreme.
KERNEL(arg_reduce)(u32 how, u64 outer, u64 len, u64 inner, u32 team_size, const T* x, u32* out) {
  auto better = [how](Candidate a, Candidate b) {
    bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    if (a.value == b.value || (a_nan && b_nan)) return a.index < b.index ? a : b;
    return a_nan || (how == 0 ? a.value > b.value : a.value < b.value) ? a : b;
  };
  Team team(team_size, inner > 1);
  bool active = team.item < outer * inner;
  Candidate best = {};
  if (active) {
    u64 o = team.item / inner;
    const T* column = x + o * len * inner + (team.item - o * inner);
    best.value = *column;
    FOR_SHARE(i, team, len) best = better(best, Candidate{column[i * inner], u32(i)});
  }
  best = team.fold(best, better);
  if (active && team.member == 0) out[team.item] = best.index;
}
