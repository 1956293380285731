// A bitonic sort of the positions in each row. Every exchange puts the earlier one first, so a row
// needs no padding to a power of two.
// Types: u8 i32 u32 i64 f32 f64

// NaN is the largest value.
__device__ inline bool is_below(T a, T b) { return a < b || (a == a && b != b); }

// Orders one pair, in the step of distance `gap` that merges runs of `run`.
__device__ inline void exchange(const T* x, u32* order, u64 len, u64 pair, u64 run, u64 gap, bool descending) {
  u64 low = 2 * pair - (pair & (gap - 1)), high = low ^ (2 * gap == run ? run - 1 : gap);
  if (high >= len) return;
  u32 first = order[low], second = order[high];
  T a = x[descending ? second : first], b = x[descending ? first : second];
  if (is_below(b, a) || (!is_below(a, b) && second < first)) {
    order[low] = second;
    order[high] = first;
  }
}

// A team numbers and sorts each stretch of `longest`, a power of two.
KERNEL(sort_runs)(u64 rows, u64 cols, u64 longest, u32 team_size, bool descending, const T* x, u32* order) {
  Team team(team_size);
  u64 per_row = (cols + longest - 1) / longest, row = team.item / per_row;
  u64 first = (team.item - row * per_row) * longest, len = row < rows ? minimum(longest, cols - first) : 0;
  u32* mine = order + row * cols + first;
  FOR_SHARE(i, team, len) mine[i] = u32(first + i);
  NO_UNROLL for (u64 run = 2; run <= longest; run *= 2) {
    NO_UNROLL for (u64 gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      FOR_SHARE(pair, team, longest / 2) exchange(x + row * cols, mine, len, pair, run, gap, descending);
    }
  }
}

KERNEL(sort_step)(u64 rows, u64 cols, u64 pairs, u64 run, u64 gap, bool descending, const T* x, u32* order) {
  FOR_EACH(i, rows * pairs) {
    u64 start = i / pairs * cols;
    exchange(x + start, order + start, cols, i & (pairs - 1), run, gap, descending);
  }
}

KERNEL(sort_first)(u64 rows, u64 cols, u64 k, const u32* order, u32* out) {
  FOR_EACH(i, rows * k) out[i] = order[i / k * (cols - k) + i];
}
