// Cross-entropy over a tile of logits at a time. `tiled_loss.rs` in ndspace-ops explains the steps.
// Types: f32 f64

#include "lanes.cuh"
#include "packs.cuh"

// The twins of `LossTotal` and `LossTerm`.
struct Total { T largest, sum, chosen, spread, mass, decay; };
struct Term { T loss, weight, largest, softmax, label, uniform; };

// What some of a tile's logits add to their row's `Total`, whose largest logit is now `largest`.
struct Sums {
  T largest, sum, chosen, spread, mass;

  __device__ static Sums add(Sums a, Sums b) {
    return {maximum(a.largest, b.largest), a.sum + b.sum, a.chosen + b.chosen, a.spread + b.spread, a.mass + b.mass};
  }

  __device__ T shift() const { return largest == T(-infinity()) ? T(0) : largest; }

  __device__ void add_to(Total& row, bool is_first, bool smoothed) const {
    Total total = {T(-infinity()), 0, 0, 0, 0, 0};
    if (!is_first) total = row;
    if (smoothed) {
      total.spread += spread + (total.mass != 0 ? total.mass * (shift() - total.largest) : T(0));
      total.mass += mass;
    }
    total.decay = exp(total.largest - shift());
    total.sum = total.sum * total.decay + sum;
    total.chosen += chosen;
    total.largest = largest;
    row = total;
  }
};

// `weights` may be null, here and below. For rows that are cut, `maxima` has the largest logit of each
// part, and the sums go to `parts`. For others both are null.
KERNEL(loss_fold)(Lanes rows, u64 first, const u32* labels, const T* weights, bool smoothed, const T* maxima, T* logits,
                  Sums* parts, Total* totals) {
  PartTeam team(rows);
  Sums sums = {first > 0 && team.leads() ? totals[team.lane].largest : T(-infinity())};
  if (maxima) {
    FOR_SHARE(n, team, team.active ? rows.parts : 0) sums.largest = maximum(sums.largest, maxima[team.result_of(n)]);
  } else {
    team.visit(team.elements(logits), [&](u64, T logit) { sums.largest = maximum(sums.largest, logit); });
  }
  sums.largest = team.fold(sums.largest, [](T a, T b) { return maximum(a, b); });
  u64 label = team.active ? labels[team.lane] - first : 0;
  team.visit(team.elements(logits), [&](u64 i, T logit) {
    T weight = operand(weights, T(1), first + i), below = sums.shift() - logit;
    if (i == label) sums.chosen = logit;
    sums.mass += weight;
    sums.spread += weight * below;
    sums.sum += logits[team.at(i)] = exp(-below);
  });
  sums = team.fold(sums, [](Sums a, Sums b) { return Sums::add(a, b); });
  if (!team.leads()) return;
  if (parts) parts[team.item] = sums;
  else sums.add_to(totals[team.lane], first == 0, smoothed);
}

// Ends the fold of rows that were cut. Its rows are those of `parts`.
KERNEL(loss_merge)(Lanes rows, u64 first, bool smoothed, const Sums* parts, Total* totals) {
  PartTeam team(rows);
  Sums sums = {T(-infinity())};
  FOR_SHARE(i, team, team.end) sums = Sums::add(sums, parts[team.at(i)]);
  sums = team.fold(sums, [](Sums a, Sums b) { return Sums::add(a, b); });
  if (team.leads()) sums.add_to(totals[team.lane], first == 0, smoothed);
}

// A row with a bad label has a loss of NaN and no gradient, as in `cross_entropy`.
KERNEL(loss_terms)(u64 rows, u64 classes, const u32* labels, const T* weights, bool ignores, u32 ignored, T smoothing,
                   const Total* totals, Term* terms, Fault* fault) {
  FOR_EACH(row, rows) {
    u32 label = labels[row];
    Term term = {};
    if (ignores && label == ignored) {
    } else if (label >= classes) {
      term.loss = T(not_a_number());
      report(fault, Fault::BAD_LABEL, label, row, classes);
    } else {
      Total total = totals[row];
      T log_sum = log(total.sum);
      term.weight = weights ? weights[label] : T(1);
      term.largest = total.largest;
      term.label = (1 - smoothing) * term.weight;
      term.uniform = smoothing / classes;
      term.softmax = (term.label + term.uniform * total.mass) / total.sum;
      term.loss = term.label * (log_sum - (total.chosen - total.largest)) +
                  term.uniform * (total.mass * log_sum + total.spread);
    }
    terms[row] = term;
  }
}

KERNEL(loss_gradient)(u64 packs, u64 cols, u64 first, const u32* labels, const T* weights, const Term* terms,
                      const T* scale, T* logits) {
  FOR_EACH(i, packs) {
    RowPack pack(i, cols);
    Term term = terms[pack.row];
    bool counts = term.softmax != 0 || term.label != 0 || term.uniform != 0;
    u64 column = first + pack.column, label = labels[pack.row] - column;
    Pack<T> values = load(logits + pack.first, pack.len);
    Pack<T> shares = weights ? load(weights + column, pack.len) : Pack<T>::repeat(1);
    UNROLL for (u32 e = 0; e < PACK; ++e) {
      T target = term.uniform * shares.of[e] + (e == label ? term.label : T(0));
      values.of[e] = counts ? (term.softmax * exp(values.of[e] - term.largest) - target) * *scale : T(0);
    }
    store(logits + pack.first, values, pack.len);
  }
}
