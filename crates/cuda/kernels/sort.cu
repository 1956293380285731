// A merge sort of each lane of `[outer, len, inner]`, whose first runs come from a bitonic sort in shared
// memory. Only the first `kept` entries of each run go on, so a short top-k reads the values once.
// Types: u8 i32 u32 i64 f32 f64

constexpr u32 TILE = 1024;
// How many entries of a merged run a thread writes.
constexpr u32 STRETCH = 8;

// Unsigned integers that are ordered as the values are, with both zeros alike and every NaN last.
__device__ inline u32 key_of(u8 x) { return x; }
__device__ inline u32 key_of(u32 x) { return x; }
__device__ inline u32 key_of(i32 x) { return u32(x) ^ 1u << 31; }
__device__ inline u64 key_of(i64 x) { return u64(x) ^ 1ull << 63; }
// The bits of negative floats run backwards.
__device__ inline u32 key_of(f32 x) { return x != x ? ~0u : x < 0 ? ~__float_as_uint(x) : __float_as_uint(x) | 1u << 31; }
__device__ inline u64 key_of(f64 x) {
  u64 bits = __double_as_longlong(x);
  return x != x ? ~0ull : x < 0 ? ~bits : bits | 1ull << 63;
}

typedef decltype(key_of(T())) Key;

// No two are equal, so the order is stable.
struct alignas(2 * sizeof(Key)) Entry {
  Key key, position;

  __device__ bool operator<(Entry other) const { return key < other.key || (key == other.key && position < other.position); }
};

// Each lane has `runs` of `kept` entries, but for its last, and `width` in all. They are written to
// `entries` or, if that is null, as their `positions`.
struct Runs {
  u64 lanes, runs, kept, width;
  Entry* entries;
  u32* positions;

  __device__ void write(u64 lane, u64 at, Entry entry) const {
    if (entries) entries[lane * width + at] = entry;
    else positions[lane * width + at] = u32(entry.position);
  }
};

// Where one of a block's `slots` belongs.
struct Slot {
  u64 lane, run;
  u32 place;

  __device__ Slot(u32 at, u32 slots, u32 run_bits, u64 runs) : place(at & ((1 << run_bits) - 1)) {
    u64 number = (u64(blockIdx.x) * slots + at) >> run_bits;
    lane = number / runs;
    run = number - lane * runs;
  }
};

// A block sorts `slots` values in runs of `1 << run_bits`. A run is padded with entries that come last.
KERNEL(sort_runs)(u64 len, u64 inner, u32 slots, u32 run_bits, bool descending, const T* x, Runs out) {
  __shared__ Entry tile[TILE];
  NO_UNROLL for (u32 at = threadIdx.x; at < slots; at += THREADS) {
    Slot slot(at, slots, run_bits, out.runs);
    u64 i = (slot.run << run_bits) + slot.place, o = slot.lane / inner;
    Entry entry = {~Key(0), ~Key(0)};
    if (slot.lane < out.lanes && i < len) {
      Key key = key_of(x[(o * len + i) * inner + (slot.lane - o * inner)]);
      entry = {descending ? ~key : key, Key(i)};
    }
    tile[at] = entry;
  }
  NO_UNROLL for (u32 run = 2; run <= 1u << run_bits; run *= 2) {
    NO_UNROLL for (u32 gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      NO_UNROLL for (u32 pair = threadIdx.x; pair < slots / 2; pair += THREADS) {
        u32 low = 2 * pair - (pair & (gap - 1)), high = low ^ (2 * gap == run ? run - 1 : gap);
        Entry first = tile[low], second = tile[high];
        if (!(second < first)) continue;
        tile[low] = second;
        tile[high] = first;
      }
    }
  }
  __syncthreads();
  NO_UNROLL for (u32 at = threadIdx.x; at < slots; at += THREADS) {
    Slot slot(at, slots, run_bits, out.runs);
    u64 i = slot.run * out.kept + slot.place;
    if (slot.lane < out.lanes && slot.place < out.kept && i < out.width) out.write(slot.lane, i, tile[at]);
  }
}

// Merges each two runs of `in`. A thread finds where its stretch begins in both by bisection.
KERNEL(merge_runs)(Runs in, Runs out) {
  u64 stretches = (out.kept + STRETCH - 1) / STRETCH;
  FOR_EACH(i, out.lanes * out.runs * stretches) {
    u64 number = i / stretches, lane = number / out.runs, run = number - lane * out.runs;
    u64 first = (i - number * stretches) * STRETCH, rest = in.width - 2 * run * in.kept;
    u64 a_len = minimum(rest, in.kept), b_len = minimum(rest - a_len, in.kept);
    u64 end = minimum(first + STRETCH, minimum(a_len + b_len, out.kept));
    if (first >= end) continue;
    const Entry *a = in.entries + lane * in.width + 2 * run * in.kept, *b = a + a_len;
    u64 from_a = first - minimum(first, b_len), most = minimum(first, a_len);
    while (from_a < most) {
      u64 middle = (from_a + most) / 2;
      if (a[middle] < b[first - 1 - middle]) from_a = middle + 1;
      else most = middle;
    }
    NO_UNROLL for (u64 place = first; place < end; ++place) {
      u64 from_b = place - from_a;
      bool takes_a = from_b >= b_len || (from_a < a_len && a[from_a] < b[from_b]);
      out.write(lane, run * out.kept + place, takes_a ? a[from_a] : b[from_b]);
      from_a += takes_a;
    }
  }
}
