// Draws classes by their weights.
// Types: f32 f64

KERNEL(check_weights)(u64 rows, u64 cols, u32 team_size, u64 needed, f64 largest, const T* x, Fault* fault) {
  Team team(team_size);
  u64 row = team.item;
  u32 positive = 0;
  FOR_SHARE(i, team, row < rows ? cols : 0) {
    T weight = x[row * cols + i];
    if (!(weight >= 0 && weight <= largest)) report(fault, Fault::BAD_WEIGHT, __float_as_uint(f32(weight)), row, i);
    positive += weight > 0;
  }
  positive = team.sum(positive);
  if (row < rows && team.member == 0 && positive < needed) report(fault, Fault::FEW_WEIGHTS, positive, row, needed);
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
