// The tiled matrix product that matmul, convolution and attention are made of.
//
// A block holds a tile of the result in registers. Both factors are seen as *lines* (the rows of the
// left one, the columns of the right one) that run along the *depth*, over which the product sums.
// They pass through panels in shared memory, DEPTH layers at a time.

typedef Widened<T>::Type Real;

// The threads form a square. Each holds PATCH rows, and PATCH columns out of every ROWS.
constexpr u32 SIDE = 16, PATCH = 4, ROWS = SIDE * PATCH, DEPTH = 16;
static_assert(SIDE * SIDE == THREADS && SIDE == DEPTH, "a panel has a layer for each row of threads");

// The first row and column of this thread's patch.
__device__ inline u32 patch_row() { return threadIdx.x / SIDE * PATCH; }
__device__ inline u32 patch_col() { return threadIdx.x % SIDE * PATCH; }

// Combines the values of a row of threads in a fixed order, and gives all of them the result.
template <class Combine> __device__ Real fold_row(Real value, Combine combine) {
  UNROLL for (u32 half = SIDE / 2; half > 0; half /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffff, value, half));
  }
  return value;
}

__device__ inline Real sum_row(Real value) {
  return fold_row(value, [](Real a, Real b) { return a + b; });
}

// Takes the innermost index, along an axis of `len`, off a row-major position.
template <class Index> __device__ Index split_off(Index& position, Index len) {
  Index outer = position / len, index = position - outer * len;
  position = outer;
  return index;
}

// Neighbours that move to or from shared memory 16 bytes at a time.
struct alignas(16) Quad { Real of[PATCH]; };

// One layer of a panel. The spare quad spreads a line over the banks of shared memory.
template <u32 LINES> struct Layer {
  Quad quads[LINES / PATCH + 1];

  __device__ Quad& quad(u32 line) { return quads[line / PATCH]; }
  __device__ Real& operator[](u32 line) { return quad(line).of[line % PATCH]; }
};

// The values that one thread carries from global memory to a panel. Neighbouring threads should read
// neighbouring memory. So if they follow the depth, each carries adjacent lines, and otherwise adjacent layers.
template <u32 LINES, class Stored = Real> struct Load {
  static constexpr u32 COUNT = LINES * DEPTH / THREADS;
  bool follows_depth;
  // Where the first value goes.
  u32 line, layer;
  Stored values[COUNT] = {};

  __device__ explicit Load(bool follows_depth)
      : follows_depth(follows_depth),
        line(follows_depth ? threadIdx.x / DEPTH * COUNT : threadIdx.x % LINES),
        layer(follows_depth ? threadIdx.x % DEPTH : threadIdx.x / LINES * COUNT) {}

  // Reads the first `count` values, which lie `step` apart. The rest are zeros.
  __device__ void read(const Stored* from, i64 step, i32 count) {
    UNROLL for (i32 n = 0; n < COUNT; ++n, from += step) values[n] = n < count ? *from : Stored{};
  }

  __device__ void store(Layer<LINES>* panel) const {
    if (follows_depth) {
      UNROLL for (u32 n = 0; n < COUNT; n += PATCH) {
        panel[layer].quad(line + n) = {values[n], values[n + 1], values[n + 2], values[n + 3]};
      }
    } else {
      UNROLL for (u32 n = 0; n < COUNT; ++n) panel[layer + n][line] = values[n];
    }
  }
};

// A factor with even strides.
template <class Stored> struct Factor {
  const Stored* start;
  u64 lines, depth;
  i64 line_stride, depth_stride;

  __device__ Factor transposed() const { return {start, depth, lines, depth_stride, line_stride}; }

  // The lines from `first` on.
  __device__ Factor from_line(u64 first) const {
    return {start + i64(first) * line_stride, lines - first, depth, line_stride, depth_stride};
  }

  // At most `most` layers, from `first` on.
  __device__ Factor layers(u64 first, u64 most) const {
    return {start + i64(first) * depth_stride, lines, minimum(depth - first, most), line_stride, depth_stride};
  }
};

// Reads the first LINES lines of a factor, a panel at a time, with zeros past the edges.
template <u32 LINES, class Stored> struct Reader : Load<LINES, Stored> {
  const Stored* next;
  i64 step, depth_stride, layers_left;
  i32 lines_left;

  __device__ explicit Reader(Factor<Stored> x)
      : Load<LINES, Stored>(x.depth_stride < x.line_stride),
        next(x.start + this->line * x.line_stride + this->layer * x.depth_stride),
        step(this->follows_depth ? x.line_stride : x.depth_stride),
        depth_stride(x.depth_stride),
        layers_left(x.depth - this->layer),
        lines_left(minimum<u64>(x.lines, LINES) - this->line) {}

  __device__ void advance() {
    i32 layers = minimum<i64>(layers_left, DEPTH);
    this->read(next, step, layers <= 0 || lines_left <= 0 ? 0 : this->follows_depth ? lines_left : layers);
    next += DEPTH * depth_stride;
    layers_left -= DEPTH;
  }
};

// For every DEPTH layers: `read(first layer)` into registers, `store()` into panels, and `use(first layer)`.
// Each read is under way while the panels before it are in use. The panels are free when this returns.
template <class Index, class Read, class Store, class Use>
__device__ void pipeline(Index depth, Read read, Store store, Use use) {
  NO_UNROLL for (Index done = 0;; done += DEPTH) {
    if (done < depth) read(done);
    if (done > 0) use(done - DEPTH);
    __syncthreads();
    if (done >= depth) return;
    store();
    __syncthreads();
  }
}

// This thread's share of ROWS x COLS sums. UNROLLED layers are multiplied without a branch.
template <u32 COLS, u32 UNROLLED = DEPTH> struct Tile {
  static constexpr u32 QUADS = COLS / ROWS;
  // How many rows lie inside the result. Warps below them skip the arithmetic.
  u32 rows;
  Real of[PATCH][QUADS * PATCH] = {};

  __device__ explicit Tile(u64 rows_left) : rows(minimum<u64>(rows_left, ROWS)) {}

  // Adds the product of two panels.
  __device__ void add(Layer<ROWS>* left, Layer<COLS>* right) {
    if (patch_row() >= rows) return;
    _Pragma("unroll UNROLLED") for (u32 layer = 0; layer < DEPTH; ++layer) {
      Quad a = left[layer].quad(patch_row());
      UNROLL for (u32 quad = 0; quad < QUADS; ++quad) {
        Quad b = right[layer].quad(quad * ROWS + patch_col());
        UNROLL for (u32 n = 0; n < PATCH * PATCH; ++n) {
          Real& sum = of[n / PATCH][quad * PATCH + n % PATCH];
          sum = fma(a.of[n / PATCH], b.of[n % PATCH], sum);
        }
      }
    }
  }

  // Adds the product of the first lines of two factors of one depth, by way of these panels.
  template <class Stored> __device__ void add(Factor<Real> a, Factor<Stored> b, Layer<ROWS>* left, Layer<COLS>* right) {
    Reader<ROWS, Real> first(a);
    Reader<COLS, Stored> second(b);
    pipeline(
        a.depth, [&](u64) { first.advance(), second.advance(); }, [&] { first.store(left), second.store(right); },
        [&](u64) { add(left, right); });
  }

  // The column whose sums `drain` hands to this thread.
  __device__ static u32 column() { return threadIdx.x % COLS; }

  // Calls `write(row, sum)` for the first `cols` columns. The sums cross `panel`, so that neighbouring
  // threads get neighbouring columns.
  template <class Write> __device__ void drain(Layer<COLS>* panel, u64 cols, Write write) const {
    UNROLL for (u32 i = 0; i < PATCH; ++i) {
      UNROLL for (u32 quad = 0; quad < QUADS; ++quad) {
        const Real* sums = of[i] + quad * PATCH;
        panel[threadIdx.x / SIDE].quad(quad * ROWS + patch_col()) = {sums[0], sums[1], sums[2], sums[3]};
      }
      __syncthreads();
      u32 end = column() < cols ? rows : 0;
      NO_UNROLL for (u32 row = threadIdx.x / COLS * PATCH + i; row < end; row += THREADS / COLS * PATCH) {
        write(row, panel[row / PATCH][column()]);
      }
      __syncthreads();
    }
  }
};
