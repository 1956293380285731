// The matrix product for machines without cuBLAS, for strides that it cannot read, and for a `b` of
// 16 bits, which is widened on its way to shared memory. `T` is the type of `b`.
// Types: f32 f64 f16 bf16

typedef Widened<T>::Type Wide;

// A block computes TILE x TILE outputs, and each of its SIDE x SIDE threads PATCH x PATCH of them.
constexpr u32 TILE = 64, DEPTH = 16, SIDE = 16, PATCH = TILE / SIDE;
static_assert(SIDE * SIDE == THREADS, "one thread per patch");

// The odd row length spreads a column over the banks of shared memory.
typedef Wide Panel[DEPTH][TILE + 1];

// Fills `panel[p][i]` from `x[i * stride + p * depth_stride]`, with zeros past the edges.
template <class X>
__device__ void load(Panel& panel, const X* x, u64 len, i64 stride, u64 depth, i64 depth_stride) {
  // Neighbouring threads follow the axis that is closer in memory.
  bool along_depth = depth_stride < stride;
  for (u32 slot = threadIdx.x; slot < TILE * DEPTH; slot += THREADS) {
    u32 i = along_depth ? slot / DEPTH : slot % TILE, p = along_depth ? slot % DEPTH : slot / TILE;
    panel[p][i] = i < len && p < depth ? Wide(x[i * stride + p * depth_stride]) : Wide(0);
  }
}

// `out = a * b + bias`, or `out +=` that. `bias` may be null.
KERNEL(matmul)(Walk batches, u64 m, u64 k, u64 n, const Wide* a, i64 a_row, i64 a_col, const T* b, i64 b_row,
               i64 b_col, const Wide* bias, bool accumulate, Wide* out) {
  __shared__ Panel left, right;
  u32 across = (n + TILE - 1) / TILE, down = (m + TILE - 1) / TILE;
  u64 batch = blockIdx.x / across / down;
  u64 top = u64(blockIdx.x / across % down) * TILE, first = u64(blockIdx.x % across) * TILE;
  Offsets at = locate(batches, batch);
  a += at.of[0] + i64(top) * a_row;
  b += at.of[1] + i64(first) * b_col;
  u32 y = threadIdx.x / SIDE * PATCH, x = threadIdx.x % SIDE;

  Wide sums[PATCH][PATCH] = {};
  for (u64 done = 0; done < k; done += DEPTH) {
    load(left, a + i64(done) * a_col, m - top, a_row, k - done, a_col);
    load(right, b + i64(done) * b_row, n - first, b_col, k - done, b_row);
    __syncthreads();
    _Pragma("unroll 4") for (u32 p = 0; p < DEPTH; ++p) {
      for (u32 i = 0; i < PATCH; ++i) {
        for (u32 j = 0; j < PATCH; ++j) sums[i][j] = fma(left[p][y + i], right[p][x + j * SIDE], sums[i][j]);
      }
    }
    __syncthreads();
  }

  _Pragma("unroll") for (u32 i = 0; i < PATCH; ++i) {
    _Pragma("unroll") for (u32 j = 0; j < PATCH; ++j) {
      u64 row = top + y + i, col = first + x + j * SIDE;
      if (row >= m || col >= n) continue;
      Wide* to = out + (batch * m + row) * n + col;
      *to = sums[i][j] + operand(bias, Wide(0), col) + (accumulate ? *to : Wide(0));
    }
  }
}
