// Convolution and its gradients, each as the product of a matrix with pixels that are gathered from
// images. The host describes the pass, in backend/cuda/conv.rs.
// Types: f32 f64

#include "product.cuh"

constexpr u32 COLS = 128;

// A pixel of the images, or the way from one to another. A padded side is under 2^31, and
// coordinates wrap, so those in the padding are at least the image's size.
struct alignas(16) Spot {
  i64 offset;
  u32 row, col;
};

// What the columns or the depth of the product count, as [outer, down, across].
struct Lattice {
  u64 count, down, across;
  // In the images, from one outer index to the next.
  i64 image_stride;
  i64 origin[2], steps[2];
  // In the matrix for the depth, and in the result for the columns.
  i64 start, strides[3];
};

// Where an index of a lattice lies in the images, and in its other array.
struct Point {
  Spot spot;
  i64 offset;
};

struct Gathering {
  u64 groups, rows, height, width;
  Lattice columns, depth;
  // From one group to the next, and from one row to the next.
  i64 matrix_group, image_group, out_group, matrix_row, out_row;

  __device__ Point point(const Lattice& lattice, u64 index) const {
    i64 x = split_off(index, lattice.across), y = split_off(index, lattice.down), outer = index;
    i64 row = lattice.origin[0] + y * lattice.steps[0], col = lattice.origin[1] + x * lattice.steps[1];
    return {{outer * lattice.image_stride + row * i64(width) + col, u32(row), u32(col)},
            lattice.start + outer * lattice.strides[0] + y * lattice.strides[1] + x * lattice.strides[2]};
  }

  // Columns past the last repeat it, so that only their results need a check.
  __device__ Point column(u64 index) const { return point(columns, minimum(index, columns.count - 1)); }

  // The pixel at the sum of two spots, or zero in the padding.
  __device__ T pixel(const T* images, Spot a, Spot b) const {
    bool inside = (a.row + b.row < u32(height)) & (a.col + b.col < u32(width));
    return inside ? (images + a.offset)[b.offset] : T(0);
  }
};

// The points of up to THREADS layers. Finding one takes divisions, so each is found once for a block.
struct LayerTable {
  Spot spots[THREADS];
  i64 offsets[THREADS];

  // Gives how many of `first..end` it now holds. The rest lie below the image from any column.
  __device__ u32 fill(const Gathering& g, u64 first, u64 end) {
    u64 layer = first + threadIdx.x;
    Point point = layer < end ? g.point(g.depth, layer) : Point{{0, u32(g.height - g.columns.origin[0]), 0}, 0};
    spots[threadIdx.x] = point.spot;
    offsets[threadIdx.x] = point.offset;
    __syncthreads();
    return minimum<u64>(end - first, THREADS);
  }
};

// Both kernels write a result for every `share` of the depth, `part_stride` apart, and these add up
// to the whole. `bias` has a value for each row of each group, or is null. `follows_depth` says that
// neighbouring layers are neighbouring pixels.
KERNEL(convolve)(Gathering g, u64 share, u64 part_stride, bool follows_depth, const T* matrix, const T* images,
                 const T* bias, T* out) {
  __shared__ Layer<ROWS> left[DEPTH];
  __shared__ Layer<COLS> right[DEPTH];
  __shared__ LayerTable layers;
  __shared__ Spot columns[COLS];
  u32 part = blockIdx.x;
  u64 top = u64(split_off<u32>(part, (g.rows + ROWS - 1) / ROWS)) * ROWS;
  u64 first = u64(split_off<u32>(part, (g.columns.count + COLS - 1) / COLS)) * COLS;
  u64 group = split_off<u32>(part, g.groups), end = minimum((part + 1) * share, g.depth.count);

  Tile<COLS> tile(g.rows - top);
  Load<ROWS> entries(true);
  Load<COLS> pixels(follows_depth);
  Point column = g.column(first + tile.column());
  if (threadIdx.x < COLS) columns[threadIdx.x] = column.spot;
  matrix += group * g.matrix_group + (top + entries.line) * g.matrix_row;
  images += group * g.image_group;

  NO_UNROLL for (u64 start = part * share; start < end; start += THREADS) {
    u32 depth = layers.fill(g, start, end);
    auto read = [&](u32 done) {
      u32 layer = done + entries.layer;
      entries.read(matrix + layers.offsets[layer], g.matrix_row, layer < depth ? tile.rows - entries.line : 0);
      const Spot *down = layers.spots + done + pixels.layer, *across = columns + pixels.line;
      Spot one = *(follows_depth ? down : across);
      const Spot* each = follows_depth ? across : down;
      UNROLL for (u32 n = 0; n < pixels.COUNT; ++n) pixels.values[n] = g.pixel(images, one, each[n]);
    };
    pipeline(depth, read, [&] { entries.store(left), pixels.store(right); }, [&](u32) { tile.add(left, right); });
  }

  out += part * part_stride + group * g.out_group + top * g.out_row + column.offset;
  tile.drain(right, g.columns.count - first, [&](u32 row, T sum) {
    out[row * g.out_row] = sum + (bias && part == 0 ? bias[group * g.rows + top + row] : T(0));
  });
}

// For groups of so few rows that a pixel is hardly used twice, as in a depthwise convolution. Each
// sum goes to a thread, or to a row of threads if `follows_depth`.
KERNEL(convolve_thin)(Gathering g, u64 share, u64 part_stride, bool follows_depth, const T* matrix, const T* images,
                      const T* bias, T* out) {
  __shared__ LayerTable layers;
  u32 team = follows_depth ? SIDE : 1, teams = follows_depth ? SIDE : THREADS, member = threadIdx.x & (team - 1);
  u32 part = blockIdx.x;
  u64 sums = g.groups * g.rows * g.columns.count;
  u64 item = u64(split_off<u32>(part, (sums + teams - 1) / teams)) * teams + threadIdx.x / team;
  u64 group = minimum(item, sums - 1), end = minimum((part + 1) * share, g.depth.count);
  Point column = g.column(split_off(group, g.columns.count));
  u64 row = split_off(group, g.rows);
  matrix += group * g.matrix_group + row * g.matrix_row;
  images += group * g.image_group;

  T sum = 0;
  NO_UNROLL for (u64 start = part * share; start < end; start += THREADS) {
    u32 depth = layers.fill(g, start, end);
    _Pragma("unroll 2") for (u32 layer = member; layer < depth; layer += team) {
      sum = fma(matrix[layers.offsets[layer]], g.pixel(images, column.spot, layers.spots[layer]), sum);
    }
    __syncthreads();
  }
  if (follows_depth) sum = sum_row(sum);
  if (item >= sums || member != 0) return;
  if (bias && part == 0) sum += bias[group * g.rows + row];
  out[part * part_stride + group * g.out_group + row * g.out_row + column.offset] = sum;
}
