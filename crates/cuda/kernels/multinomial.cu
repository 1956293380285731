// Draws classes by their weights.
// Types: f32 f64

#include "lanes.cuh"

// Counts the positive weights of each part. It reads the counts `from` in place of `x`, and writes them
// `to` instead of checking them, unless those are null.
KERNEL(check_weights)(Lanes rows, u64 needed, f64 largest, const T* x, const u32* from, u32* to, Fault* fault) {
  PartTeam team(rows);
  u32 positive = 0;
  if (from) {
    FOR_SHARE(i, team, team.end) positive += from[team.at(i)];
  } else {
    team.visit(team.elements(x), [&](u64 i, T weight) {
      if (!(weight >= 0 && weight <= largest)) report(fault, Fault::BAD_WEIGHT, __float_as_uint(f32(weight)), team.lane, i);
      positive += weight > 0;
    });
  }
  // As on the CPU, a row's bad weight is reported before its count.
  __syncthreads();
  positive = team.sum(positive);
  if (!team.leads()) return;
  if (to) to[team.item] = positive;
  else if (positive < needed) report(fault, Fault::FEW_WEIGHTS, positive, team.lane, needed);
}

// The result is a class even if the weights were bad.
KERNEL(search_sums)(u64 count, u64 classes, u64 draws, const T* sums, const T* shares, u32* out) {
  FOR_EACH(i, count) {
    const T* row = sums + i / draws * classes;
    T total = row[classes - 1], target = shares[i] * total;
    u64 low = 0, high = classes - 1;
    while (low < high) {
      u64 middle = (low + high) / 2;
      if (row[middle] <= target && row[middle] < total) low = middle + 1;
      else high = middle;
    }
    out[i] = u32(low);
  }
}
