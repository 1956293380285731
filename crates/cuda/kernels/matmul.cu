// The matrix product for machines without cuBLAS, for strides that it cannot read, and for a `b` of
// 16 bits, which is widened on its way to shared memory. `T` is the type of `b`.
// Types: f32 f64 f16 bf16

#include "product.cuh"

constexpr u32 COLS = 128;

// Writes a result for every `share` of the depth, one after another. Together they add up to
// `a * b + bias + initial`. Either of those two may be null, and `initial` may be `out`.
KERNEL(matmul)(Walk batches, u64 m, u64 k, u64 n, u64 share, const Real* a, i64 a_row, i64 a_col, const T* b, i64 b_row,
               i64 b_col, const Real* bias, const Real* initial, Real* out) {
  __shared__ Layer<ROWS> left[DEPTH];
  __shared__ Layer<COLS> right[DEPTH];
  u32 part = blockIdx.x;
  u64 first = u64(split_off<u32>(part, (n + COLS - 1) / COLS)) * COLS;
  u64 top = u64(split_off<u32>(part, (m + ROWS - 1) / ROWS)) * ROWS;
  u64 batch = split_off<u32>(part, batches.count);
  Offsets at = locate(batches, batch);
  Factor<Real> rows = {a + at.of[0], m, k, a_row, a_col};
  Factor<T> columns = {b + at.of[1], n, k, b_col, b_row};

  Tile<COLS> tile(m - top);
  tile.add(rows.from_line(top).layers(part * share, share), columns.from_line(first).layers(part * share, share), left,
           right);

  u64 col = first + tile.column(), corner = (batch * m + top) * n + col;
  Real shift = bias && part == 0 && col < n ? bias[col] : Real(0);
  tile.drain(right, n - first, [&](u32 row, Real sum) {
    u64 to = corner + row * n;
    out[part * batches.count * m * n + to] = sum + shift + (initial && part == 0 ? initial[to] : Real(0));
  });
}
