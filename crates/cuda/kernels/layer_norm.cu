// Layer normalisation, with a team of threads for each part of a row.
// Types: f32 f64

#include "lanes.cuh"

// The smallest normal number.
constexpr T TINY = sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;

__device__ inline f32 power_of_two_below(f32 x) { return __uint_as_float(__float_as_uint(x) & 0x7f800000); }
__device__ inline f64 power_of_two_below(f64 x) { return __longlong_as_double(__double_as_longlong(x) & 0x7ffll << 52); }

// The mean and the standard deviation of `count` values. Unlike a variance, both fit a `T`.
struct Spread { T mean, deviation, count; };

// Of all that `read` gives the team, whose counts add up to `count`. The values are scaled by a power of
// two, so a row may be huge or tiny. They are measured from within their range, so it may be constant.
template <class Read> __device__ Spread spread_of(const PartTeam& team, T count, Read read) {
  struct Range { T least, most, mean; } range = {T(infinity()), T(-infinity()), 0};
  T share = 1 / count;
  team.visit(read, [&](u64, Spread some) {
    T top = some.deviation > 0 ? fmax(some.mean, some.deviation) : some.mean;
    range = {fmin(range.least, some.mean), fmax(range.most, top), fma(some.mean, some.count * share, range.mean)};
  });
  range = team.fold(range, [](Range a, Range b) {
    return Range{fmin(a.least, b.least), fmax(a.most, b.most), a.mean + b.mean};
  });
  T unit = power_of_two_below(fmax(fmax(-range.least, range.most), TINY)), scale = 1 / unit;
  T centre = fmin(fmax(range.mean, range.least), range.most) * scale;
  struct Sums { T shift, squares; } sums = {};
  team.visit(read, [&](u64, Spread some) {
    T distance = fma(some.mean, scale, -centre), deviation = some.deviation * scale;
    sums.shift = fma(distance, some.count, sums.shift);
    sums.squares = fma(distance * some.count, distance, sums.squares);
    if (some.deviation > 0) sums.squares = fma(deviation * some.count, deviation, sums.squares);
  });
  sums = team.fold(sums, [](Sums a, Sums b) { return Sums{a.shift + b.shift, a.squares + b.squares}; });
  T shift = sums.shift * share, variance = maximum(sums.squares * share - shift * shift, T(0));
  return {(centre + shift) * unit, sqrt(variance) * unit, count};
}

__device__ inline Spread spread_of(const PartTeam& team, const T* x) {
  return spread_of(team, T(team.end - team.first), [&](u64 i) { return Spread{x[team.at(i)], 0, 1}; });
}

struct Moments {
  T mean, inverse_deviation;

  __device__ static Moments of(Spread spread, T eps) {
    return {spread.mean, 1 / maximum(T(hypot(spread.deviation, sqrt(eps))), TINY)};
  }

  // Of a whole row of `x`, unless it is cut and so `known` has them.
  __device__ static Moments of(const Lanes& rows, const PartTeam& team, const T* x, T eps, const Moments* known) {
    if (rows.parts == 1) return of(spread_of(team, x), eps);
    return team.active ? known[team.lane] : Moments{};
  }

  __device__ T normalised(T x) const { return (x - mean) * inverse_deviation; }
};

// These two find the moments of rows that are cut. The second takes the results of the first as its rows.
KERNEL(layer_norm_parts)(Lanes rows, const T* x, Spread* parts) {
  PartTeam team(rows);
  Spread spread = spread_of(team, x);
  if (team.leads()) parts[team.item] = spread;
}

KERNEL(layer_norm_moments)(Lanes rows, u64 cols, T eps, const Spread* parts, Moments* out) {
  PartTeam team(rows);
  Spread spread = spread_of(team, T(cols), team.elements(parts));
  if (team.leads()) out[team.lane] = Moments::of(spread, eps);
}

KERNEL(layer_norm)(Lanes rows, T eps, const Moments* known, const T* x, const T* weight, const T* bias, T* out) {
  PartTeam team(rows);
  Moments moments = Moments::of(rows, team, x, eps, known);
  team.visit([&](u64 i) { return moments.normalised(x[team.at(i)]) * weight[i] + bias[i]; },
             [&](u64 i, T y) { out[team.at(i)] = y; });
}

// A gradient and the normalised value that it belongs to, or their sums of `dy` and `dy * normalised`.
struct Pair { T dy, normalised; };

// Leaves each row's moments in `known`, unless the rows are cut. Then it runs twice: without `dx` it
// writes `parts`, and with `dx` it reads them.
KERNEL(layer_norm_grad)(Lanes rows, T eps, Moments* known, Pair* parts, const T* x, const T* weight, const T* dy, T* dx) {
  PartTeam team(rows);
  Moments moments = Moments::of(rows, team, x, eps, known);
  if (rows.parts == 1 && team.leads()) known[team.lane] = moments;
  auto read = [&](u64 i) { return Pair{dy[team.at(i)] * weight[i], moments.normalised(x[team.at(i)])}; };
  auto add = [](Pair a, Pair b) { return Pair{a.dy + b.dy, a.normalised + b.normalised}; };
  Pair sums = {};
  if (parts && dx) {
    FOR_SHARE(n, team, team.active ? rows.parts : 0) sums = add(sums, parts[team.result_of(n)]);
  } else {
    team.visit(read, [&](u64, Pair one) { sums = add(sums, {one.dy, one.dy * one.normalised}); });
  }
  sums = team.fold(sums, add);
  if (!dx) {
    if (team.leads()) parts[team.item] = sums;
    return;
  }
  T shift = sums.dy / rows.len, slope = sums.normalised / rows.len;
  team.visit(read, [&](u64 i, Pair one) {
    dx[team.at(i)] = (one.dy - shift - one.normalised * slope) * moments.inverse_deviation;
  });
}

// The gradients of the weight and the bias, for each part of a column.
KERNEL(layer_norm_param_grads)(Lanes columns, const Moments* known, const T* x, const T* dy, T* dw, T* db) {
  PartTeam team(columns, columns.inner);
  f64 weight = 0, bias = 0;
  team.visit([&](u64 i) { return Pair{dy[team.at(i)], known[i].normalised(x[team.at(i)])}; }, [&](u64, Pair one) {
    weight += one.dy * one.normalised;
    bias += one.dy;
  });
  weight = team.sum(weight);
  bias = team.sum(bias);
  if (!team.leads()) return;
  dw[team.item] = T(weight);
  db[team.item] = T(bias);
}
