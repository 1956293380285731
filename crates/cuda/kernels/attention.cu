// Attention and its gradients. The scores exist only as one tile in a block's registers, and each
// kernel computes them again. Tiles that a causal mask hides are skipped.
//
// A block writes ROWS queries or keys, and ROWS of their columns. Nothing else writes those, so
// there are no atomics. A wider head takes several blocks, which each compute the same scores.
// Types: f32 f64

#include "product.cuh"

typedef Tile<ROWS, 4> Square;

#define FOR_PATCH(i) UNROLL for (u32 i = 0; i < PATCH; ++i)

struct Strides { i64 row, col; };

struct Heads {
  // Where each head starts: in q, dy, and y or dq; and in k, v, dk and dv.
  Walk of_queries, of_keys;
  u64 queries, keys, width, value_width;
  // How many heads of queries share their keys, and how many a row of the padding mask.
  u64 group, per_mask;
  // The first query sees this many keys, and each next query one more, as far as there are any.
  u64 first_sees;
  Strides q, k, v, dy;
  // From one row to the next in y or dq, in dk and in dv.
  i64 out_rows[3];

  // How many keys the tile of queries from `top` sees.
  __device__ u64 seen_from(u64 top) const { return minimum(first_sees + top + ROWS - 1, keys); }
  __device__ u64 first_to_see(u64 key) const { return key < first_sees ? 0 : key + 1 - first_sees; }
};

// `left` is a panel for the scores' products, and then holds all of a tile as a left factor.
struct Panels { Layer<ROWS> left[ROWS], right[DEPTH]; };

// What a block writes: rows from `top` and columns from `first` of one head.
struct Task {
  u64 head, top, first;

  // Under a causal mask the last queries and the first keys take longest, so they start first.
  __device__ Task(u64 rows, u64 cols, bool last_first) {
    u32 block = blockIdx.x, tiles = (rows + ROWS - 1) / ROWS;
    first = u64(split_off<u32>(block, (cols + ROWS - 1) / ROWS)) * ROWS;
    u32 tile = split_off(block, tiles);
    top = u64(last_first ? tiles - 1 - tile : tile) * ROWS;
    head = block;
  }

  __device__ void write(const Square& tile, T* head_start, i64 row_stride, u64 cols, Panels& panels) const {
    T* to = head_start + i64(top) * row_stride + first + tile.column();
    tile.drain(panels.right, cols - first, [&](u32 row, T sum) { to[row * row_stride] = sum; });
  }
};

// The products of the lines of `a` from `top` with those of `b` from `first`.
__device__ inline Square products(Factor<T> a, u64 top, Factor<T> b, u64 first, Panels& panels) {
  Square tile(a.lines - top);
  tile.add(a.from_line(top), b.from_line(first), panels.left, panels.right);
  return tile;
}

// One head of queries. Each factor has a line per position.
struct Head {
  Factor<T> q, k, v, dy;
  const bool* keep;
  u64 first_sees;

  __device__ Head(const Heads& all, u32 number, const T* q, const T* k, const T* v, const T* dy, const bool* keep)
      : keep(keep ? keep + number / u32(all.per_mask) * all.keys : nullptr), first_sees(all.first_sees) {
    Offsets own = locate(all.of_queries, number), shared = locate(all.of_keys, number / u32(all.group));
    this->q = {q + own.of[0], all.queries, all.width, all.q.row, all.q.col};
    this->k = {k + shared.of[0], all.keys, all.width, all.k.row, all.k.col};
    this->v = {v + shared.of[1], all.keys, all.value_width, all.v.row, all.v.col};
    this->dy = {dy + own.of[1], all.queries, all.value_width, all.dy.row, all.dy.col};
  }

  // A tile of unscaled scores, with -infinity for those that the masks hide.
  __device__ Square scores(u64 query, u64 key, Panels& panels) const {
    Square tile = products(q, query, k, key, panels);
    query += patch_row();
    key += patch_col();
    i32 seen = maximum<i64>(minimum<i64>(first_sees + query - key, PATCH), -i64(PATCH));
    FOR_PATCH(j) {
      bool kept = key + j < k.lines && (!keep || keep[key + j]);
      FOR_PATCH(i) tile.of[i][j] = kept && i32(j) < seen + i32(i) ? tile.of[i][j] : T(-infinity());
    }
    return tile;
  }
};

// Adds the product of `weights`, or of their transpose, with `right`.
__device__ inline void add_weighted(Square& sums, const Square& weights, bool transposed, Factor<T> right,
                                    Panels& panels) {
  const auto& w = weights.of;
  if (transposed) {
    FOR_PATCH(i) panels.left[patch_row() + i].quad(patch_col()) = {w[i][0], w[i][1], w[i][2], w[i][3]};
  } else {
    FOR_PATCH(j) panels.left[patch_col() + j].quad(patch_row()) = {w[0][j], w[1][j], w[2][j], w[3][j]};
  }
  Reader<ROWS, T> reader(right);
  pipeline(
      u32(right.depth), [&](u32) { reader.advance(); }, [&] { reader.store(panels.right); },
      [&](u32 done) { sums.add(panels.left + done, panels.right); });
}

// The weights of a query that sees no key add up to zero, and must stay zeros.
__device__ inline T inverse(T sum) { return sum == 0 ? T(0) : 1 / sum; }

// The softmax of a row whose scores come a tile at a time.
struct RunningSoftmax {
  // The lowest finite number, so that a tile that is all hidden gives zeros and not NaN.
  T largest = sizeof(T) == 4 ? -3.4028234663852886e38 : -1.7976931348623157e308;
  // Of this thread's columns.
  T sum = 0;

  // Turns scores into weights, and gives the factor that brings earlier weights to their scale.
  __device__ T absorb(T (&scores)[PATCH], T scale) {
    // A NaN is passed over here, and spoils the row through its sum.
    T before = largest;
    FOR_PATCH(j) largest = fmax(largest, scores[j]);
    largest = fold_row(largest, [](T a, T b) { return fmax(a, b); });
    T factor = exp((before - largest) * scale);
    sum *= factor;
    FOR_PATCH(j) sum += scores[j] = exp((scores[j] - largest) * scale);
    return factor;
  }

  __device__ T inverse_sum() const { return inverse(sum_row(sum)); }
};

// What is kept of a query's row of scores. `mean` is the weighted mean of the weights' gradients.
struct RowSummary { T largest, inverse_sum, mean; };

// `keep` may be null in all of these, and `scale` is the factor of the scores.
//
// Few queries would leave most of the chip idle, so the keys may be split: each `share` of them then
// gives a whole result of `len` values, and a summary of each of its rows, for `attention_merge`.
KERNEL(attention)(Heads all, T scale, const T* q, const T* k, const T* v, const bool* keep, u64 share, u64 len,
                  RowSummary* summaries, T* y) {
  __shared__ Panels panels;
  Task task(all.queries, all.value_width, true);
  u64 part = task.head;
  u32 number = split_off(part, all.of_queries.count);
  Head head(all, number, q, k, v, nullptr, keep);
  Square sums(all.queries - task.top);
  RunningSoftmax rows[PATCH];
  u64 end = minimum((part + 1) * share, all.seen_from(task.top));
  NO_UNROLL for (u64 key = part * share; key < end; key += ROWS) {
    Square weights = head.scores(task.top, key, panels);
    FOR_PATCH(i) {
      T factor = rows[i].absorb(weights.of[i], scale);
      FOR_PATCH(j) sums.of[i][j] *= factor;
    }
    add_weighted(sums, weights, false, head.v.transposed().from_line(task.first).layers(key, ROWS), panels);
  }
  u64 start = part * len + locate(all.of_queries, number).of[2];
  u64 first_row = start / all.value_width, row_step = all.out_rows[0] / all.value_width;
  FOR_PATCH(i) {
    RowSummary row = {rows[i].largest, rows[i].inverse_sum()};
    FOR_PATCH(j) sums.of[i][j] *= row.inverse_sum;
    u64 query = task.top + patch_row() + i;
    if (summaries && task.first + patch_col() == 0 && query < all.queries) {
      summaries[first_row + query * row_step] = row;
    }
  }
  task.write(sums, y + start, all.out_rows[0], all.value_width, panels);
}

KERNEL(attention_merge)(u64 parts, u64 len, u64 width, T scale, const RowSummary* summaries, const T* partials, T* y) {
  FOR_EACH(i, len) {
    const RowSummary* rows = summaries + i / width;
    u64 step = len / width;
    T largest = rows->largest, total = 0, sum = 0;
    NO_UNROLL for (u64 part = 1; part < parts; ++part) largest = fmax(largest, rows[part * step].largest);
    NO_UNROLL for (u64 part = 0; part < parts; ++part) {
      RowSummary row = rows[part * step];
      T weight = exp((row.largest - largest) * scale) * inverse(row.inverse_sum);
      total += weight;
      sum = fma(weight, partials[part * len + i], sum);
    }
    y[i] = sum * inverse(total);
  }
}

KERNEL(attention_summaries)(Heads all, T scale, const T* q, const T* k, const T* v, const bool* keep, const T* dy,
                            RowSummary* summaries) {
  __shared__ Panels panels;
  Task task(all.queries, 1, true);
  Head head(all, task.head, q, k, v, dy, keep);
  RunningSoftmax rows[PATCH];
  T totals[PATCH] = {};
  NO_UNROLL for (u64 key = 0; key < all.seen_from(task.top); key += ROWS) {
    Square weights = head.scores(task.top, key, panels);
    Square grads = products(head.dy, task.top, head.v, key, panels);
    FOR_PATCH(i) {
      totals[i] *= rows[i].absorb(weights.of[i], scale);
      FOR_PATCH(j) totals[i] = fma(weights.of[i][j], grads.of[i][j], totals[i]);
    }
  }
  FOR_PATCH(i) {
    T factor = rows[i].inverse_sum();
    RowSummary row = {rows[i].largest, factor, sum_row(totals[i]) * factor};
    u64 query = task.top + patch_row() + i;
    if (patch_col() == 0 && query < all.queries) summaries[task.head * all.queries + query] = row;
  }
}

enum Gradient : u32 { OF_QUERIES, OF_KEYS, OF_VALUES };

// A block of keys or values sums over the queries of all heads that share them.
KERNEL(attention_grad)(Heads all, T scale, const T* q, const T* k, const T* v, const bool* keep, const T* dy,
                       const RowSummary* summaries, Gradient wanted, T* out) {
  __shared__ Panels panels;
  bool by_key = wanted != OF_QUERIES;
  u64 rows = by_key ? all.keys : all.queries, cols = wanted == OF_VALUES ? all.value_width : all.width;
  Task task(rows, cols, !by_key);
  Square sums(rows - task.top);
  u64 start = by_key ? all.first_to_see(task.top) : 0, end = by_key ? all.queries : all.seen_from(task.top);
  u32 group = by_key ? all.group : 1;
  NO_UNROLL for (u32 number = task.head * group; number < (task.head + 1) * group; ++number) {
    Head head(all, number, q, k, v, dy, keep);
    NO_UNROLL for (u64 other = start; other < end; other += ROWS) {
      u64 query = by_key ? other : task.top, key = by_key ? task.top : other;
      Square weights = head.scores(query, key, panels);
      Square grads = wanted == OF_VALUES ? Square(0) : products(head.dy, query, head.v, key, panels);
      FOR_PATCH(i) {
        u64 own = query + patch_row() + i;
        RowSummary row = own < all.queries ? summaries[number * all.queries + own] : RowSummary{};
        FOR_PATCH(j) {
          T& weight = weights.of[i][j];
          weight = exp((weight - row.largest) * scale) * row.inverse_sum;
          // From here on it weighs the other side's lines, which for the scores takes their gradient.
          if (wanted != OF_VALUES) weight *= (grads.of[i][j] - row.mean) * scale;
        }
      }
      Factor<T> lines = wanted == OF_QUERIES ? head.k : wanted == OF_KEYS ? head.q : head.dy;
      add_weighted(sums, weights, by_key, lines.transposed().from_line(task.first).layers(other, ROWS), panels);
    }
  }
  Offsets at = locate(by_key ? all.of_keys : all.of_queries, task.head);
  task.write(sums, out + (wanted == OF_VALUES ? at.of[3] : at.of[2]), all.out_rows[wanted], cols, panels);
}
