// Softmax and cross-entropy, with a team of threads for each part of a row.
// Types: f32 f64

#include "lanes.cuh"

// The largest of some values, and the sum of `exp(x - largest)`.
struct Totals {
  T largest, sum;

  // The start is finite, so that -inf adds nothing instead of NaN.
  __device__ static Totals none() { return {T(sizeof(T) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023), 0}; }

  __device__ void add(Totals other) {
    T ratio = exp(-fabs(other.largest - largest));
    bool is_larger = other.largest > largest;
    sum = is_larger ? fma(sum, ratio, other.sum) : fma(other.sum, ratio, sum);
    if (is_larger) largest = other.largest;
  }

  // Of the team's part of `x` or, unless `parts` is null, of the whole row.
  __device__ static Totals of(const Lanes& rows, const PartTeam& team, const T* x, const Totals* parts) {
    Totals own = none();
    if (parts) {
      FOR_SHARE(n, team, team.active ? rows.parts : 0) own.add(parts[team.result_of(n)]);
    } else {
      team.visit(team.elements(x), [&](u64, T value) { own.add({value, 1}); });
    }
    T largest = team.fold(own.largest, [](T a, T b) { return fmax(a, b); });
    return {largest, team.sum(own.sum * exp(own.largest - largest))};
  }
};

// The `parts` of the kernels below, which are null if the rows are whole.
KERNEL(softmax_parts)(Lanes rows, const T* x, Totals* parts) {
  PartTeam team(rows);
  Totals totals = Totals::of(rows, team, x, nullptr);
  if (team.leads()) parts[team.item] = totals;
}

KERNEL(softmax)(Lanes rows, const Totals* parts, bool logarithm, const T* x, T* out) {
  PartTeam team(rows);
  Totals totals = Totals::of(rows, team, x, parts);
  T factor = logarithm ? log(totals.sum) : 1 / totals.sum;
  team.visit(team.elements(x), [&](u64 i, T value) {
    T shifted = value - totals.largest;
    out[team.at(i)] = logarithm ? shifted - factor : exp(shifted) * factor;
  });
}

// `grad` may be null. A row with a bad label has a loss of NaN and no gradient, so that the model
// survives the steps until the host reads the fault.
KERNEL(cross_entropy)(Lanes rows, const Totals* parts, const T* x, const u32* labels, T* losses, T grad_scale, T* grad,
                      Fault* fault) {
  PartTeam team(rows);
  Totals totals = Totals::of(rows, team, x, parts);
  if (!team.active) return;
  u32 label = labels[team.lane];
  bool valid = label < rows.len;
  if (team.member == 0 && team.part == 0) {
    losses[team.lane] = valid ? log(totals.sum) - (x[team.at(label)] - totals.largest) : T(not_a_number());
    if (!valid) report(fault, Fault::BAD_LABEL, label, team.lane, rows.len);
  }
  if (!grad) return;
  T scale = 1 / totals.sum;
  team.visit(team.elements(x), [&](u64 i, T value) {
    T probability = exp(value - totals.largest) * scale;
    grad[team.at(i)] = valid ? (probability - T(i == label)) * grad_scale : T(0);
  });
}
