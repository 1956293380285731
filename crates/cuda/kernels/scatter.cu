// Adds `[outer, picks, inner]` into `[outer, len, inner]` along the middle axis. One thread makes each sum,
// in the order of the picks, so it is the CPU's. A bad index adds nothing.
// Types: u8 u32 i64 f32 f64

struct Scatter {
  u64 outer, len, inner, picks;
  // Whether all lanes have the same indices. If not, there is one for each element.
  u64 is_shared;

  __device__ u64 source(u64 o, u64 pick, u64 k) const { return (o * picks + pick) * inner + k; }
  __device__ u64 target(u64 o, u64 index, u64 k) const { return (o * len + index) * inner + k; }
  __device__ u64 index_at(u64 o, u64 pick, u64 k) const { return is_shared ? pick : source(o, pick, k); }
  // Where the lane's sorted picks begin.
  __device__ u64 sorted_at(u64 o, u64 k) const { return is_shared ? 0 : (o * inner + k) * picks; }

  __device__ void refuse(Fault* fault, u32 index, u64 o, u64 pick, u64 k) const {
    report(fault, is_shared ? Fault::BAD_INDEX : Fault::BAD_SCATTER, index, index_at(o, pick, k), len);
  }
};

// A thread for each lane.
KERNEL(scatter_lanes)(Scatter shape, const u32* indices, const T* x, T* out, Fault* fault) {
  FOR_EACH(lane, shape.outer * shape.inner) {
    u64 o = lane / shape.inner, k = lane - o * shape.inner;
    NO_UNROLL for (u64 pick = 0; pick < shape.picks; ++pick) {
      u32 index = indices[shape.index_at(o, pick, k)];
      if (index >= shape.len) {
        shape.refuse(fault, index, o, pick, k);
        continue;
      }
      T& sum = out[shape.target(o, index, k)];
      sum = plus(sum, x[shape.source(o, pick, k)]);
    }
  }
}

// The `Entry` of sort.cu. The kernels below take each lane's picks sorted by their index.
struct alignas(8) Pick { u32 index, position; };

// A thread for each pick. The first of each index adds them all.
KERNEL(scatter_picks)(Scatter shape, const Pick* sorted, const T* x, T* out, Fault* fault) {
  constexpr u32 AHEAD = 8;
  FOR_EACH(i, shape.outer * shape.picks * shape.inner) {
    u64 row = i / shape.inner, k = i - row * shape.inner, o = row / shape.picks;
    const Pick *lane = sorted + shape.sorted_at(o, k), *next = lane + (row - o * shape.picks), *end = lane + shape.picks;
    u32 index = next->index;
    if (next > lane && next[-1].index == index) continue;
    if (index >= shape.len) {
      shape.refuse(fault, index, o, next->position, k);
      continue;
    }
    const T* column = x + shape.source(o, 0, k);
    T sum = out[shape.target(o, index, k)];
    NO_UNROLL for (; end - next >= AHEAD && next[AHEAD - 1].index == index; next += AHEAD) {
      T values[AHEAD];
      UNROLL for (u32 n = 0; n < AHEAD; ++n) values[n] = column[next[n].position * shape.inner];
      UNROLL for (T value : values) sum = plus(sum, value);
    }
    NO_UNROLL for (; next < end && next->index == index; ++next) sum = plus(sum, column[next->position * shape.inner]);
    out[shape.target(o, index, k)] = sum;
  }
}

// How many of the sorted picks have an index below `index`.
__device__ inline u32 count_below(const Pick* sorted, u32 picks, u64 index) {
  u32 least = 0;
  while (least < picks) {
    u32 middle = least + (picks - least) / 2;
    if (sorted[middle].index < index) least = middle + 1;
    else picks = middle;
  }
  return least;
}

// A block for each element of `out`, for when each has many picks. All threads fetch them, and one adds.
KERNEL(scatter_bins)(Scatter shape, const Pick* sorted, const T* x, T* out, Fault* fault) {
  constexpr u32 AHEAD = 4, TILE = AHEAD * THREADS;
  __shared__ T values[TILE];
  u32 row = blockIdx.x / u32(shape.inner), k = blockIdx.x % u32(shape.inner);
  u32 o = row / u32(shape.len), index = row % u32(shape.len);
  const Pick* lane = sorted + shape.sorted_at(o, k);
  const T* column = x + shape.source(o, 0, k);
  u32 end = count_below(lane, u32(shape.picks), index + 1), next = count_below(lane, end, index);
  bool adds = threadIdx.x == 0;
  T sum = adds ? out[blockIdx.x] : T(0);
  while (next < end) {
    u32 len = minimum(end - next, TILE);
    // A thread past the end fetches the last again, since a branch would keep the reads apart.
    UNROLL for (u32 n = 0; n < AHEAD; ++n) {
      u32 slot = n * THREADS + threadIdx.x;
      values[slot] = column[lane[next + minimum(slot, len - 1)].position * shape.inner];
    }
    __syncthreads();
    if (adds) _Pragma("unroll 8") for (u32 slot = 0; slot < len; ++slot) sum = plus(sum, values[slot]);
    __syncthreads();
    next += len;
  }
  if (!adds) return;
  out[blockIdx.x] = sum;
  if (index + 1 == shape.len && end < shape.picks) shape.refuse(fault, lane[end].index, o, lane[end].position, k);
}
