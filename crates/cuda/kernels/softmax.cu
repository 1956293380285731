// Softmax and cross-entropy, with a team of threads for each row.
// Types: f32 f64

// A row's largest value, and the sum of `exp(x - largest)`.
struct Totals {
  T largest, sum;

  __device__ Totals(const Team& team, const T* row, u64 len) : largest(-infinity()), sum(0) {
    FOR_SHARE(i, team, len) largest = maximum(largest, row[i]);
    largest = team.fold(largest, [](T a, T b) { return maximum(a, b); });
    FOR_SHARE(i, team, len) sum += exp(row[i] - largest);
    sum = team.sum(sum);
  }
};

KERNEL(softmax)(u64 rows, u64 cols, u32 team_size, bool logarithm, const T* x, T* out) {
  Team team(team_size);
  u64 start = team.item * cols, len = team.item < rows ? cols : 0;
  Totals totals(team, x + start, len);
  T log_sum = log(totals.sum), scale = 1 / totals.sum;
  FOR_SHARE(i, team, len) {
    T shifted = x[start + i] - totals.largest;
    out[start + i] = logarithm ? shifted - log_sum : exp(shifted) * scale;
  }
}

// `grad` may be null. A row with a bad label has a loss of NaN and no gradient, so that the model
// survives the steps until the host reads the fault.
KERNEL(cross_entropy)(u64 rows, u64 cols, u32 team_size, const T* x, const u32* labels, T* losses, T grad_scale,
                      T* grad, Fault* fault) {
  Team team(team_size);
  u64 row = team.item, start = row * cols;
  Totals totals(team, x + start, row < rows ? cols : 0);
  if (row >= rows) return;
  u32 label = labels[row];
  bool valid = label < cols;
  if (team.member == 0) {
    losses[row] = valid ? log(totals.sum) - (x[start + label] - totals.largest) : T(not_a_number());
    if (!valid) report(fault, Fault::BAD_LABEL, label, row, cols);
  }
  if (!grad) return;
  T scale = 1 / totals.sum;
  FOR_SHARE(i, team, cols) {
    T probability = exp(x[start + i] - totals.largest) * scale;
    grad[start + i] = valid ? (probability - T(i == label)) * grad_scale : T(0);
  }
}
