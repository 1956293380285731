// Cross-entropy over a tile of logits at a time. `tiled_loss.rs` in ndspace-ops explains the steps.
// Types: f32 f64

// The twins of `LossTotal` and `LossTerm`.
struct Total { T largest, sum, chosen, spread, mass, decay; };
struct Term { T loss, weight, largest, softmax, label, uniform; };

// `weights` may be null, here and below.
KERNEL(loss_fold)(u64 rows, u64 cols, u32 team_size, u64 first, const u32* labels, const T* weights, bool smoothed,
                  T* logits, Total* totals) {
  Team team(team_size);
  u64 row = team.item, start = row * cols, len = row < rows ? cols : 0;
  Total total = {T(-infinity()), 0, 0, 0, 0, 0};
  if (len > 0 && first > 0) total = totals[row];
  if (len > 0 && labels[row] - first < cols) total.chosen = logits[start + labels[row] - first];
  T largest = total.largest, sum = 0, spread = 0, mass = 0;
  FOR_SHARE(i, team, len) largest = maximum(largest, logits[start + i]);
  // Past this fold, every member has read the totals and the label's logit.
  largest = team.fold(largest, [](T a, T b) { return maximum(a, b); });
  T shift = largest == T(-infinity()) ? T(0) : largest;
  FOR_SHARE(i, team, len) {
    T weight = weights ? weights[first + i] : T(1), below = shift - logits[start + i];
    mass += weight;
    spread += weight * below;
    sum += logits[start + i] = exp(-below);
  }
  sum = team.sum(sum);
  if (smoothed) {
    total.spread += team.sum(spread) + (total.mass != 0 ? total.mass * (shift - total.largest) : T(0));
    total.mass += team.sum(mass);
  }
  total.decay = exp(total.largest - shift);
  total.sum = total.sum * total.decay + sum;
  total.largest = largest;
  if (len > 0 && team.member == 0) totals[row] = total;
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

KERNEL(loss_gradient)(u64 count, u64 cols, u64 first, const u32* labels, const T* weights, const Term* terms,
                      const T* scale, T* logits) {
  FOR_EACH(i, count) {
    u64 row = i / cols, column = first + i % cols;
    Term term = terms[row];
    T target = term.uniform * (weights ? weights[column] : T(1)) + (column == labels[row] ? term.label : T(0));
    bool counts = term.softmax != 0 || term.label != 0 || term.uniform != 0;
    logits[i] = counts ? (term.softmax * exp(logits[i] - term.largest) - target) * *scale : T(0);
  }
}
