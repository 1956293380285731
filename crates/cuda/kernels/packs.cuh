// Element-wise kernels give each thread a pack of neighbouring elements. It finds their place once,
// and moves them 16 bytes at a time where they are adjacent and aligned.

constexpr u32 PACK = 4;

template <class V, u32 LEN = PACK> struct alignas(sizeof(V) * LEN < 16 ? sizeof(V) * LEN : 16) Pack {
  V of[LEN];

  __device__ static Pack repeat(V value) {
    Pack pack;
    UNROLL for (V& each : pack.of) each = value;
    return pack;
  }

  __device__ static bool lies_at(const V* start, u32 len, i64 step) {
    return (len == LEN) & (step == 1) & (u32(u64(start)) % alignof(Pack) == 0);
  }

  // Drops the first element.
  __device__ void push(V last) {
    UNROLL for (u32 e = 0; e + 1 < LEN; ++e) of[e] = of[e + 1];
    of[LEN - 1] = last;
  }
};

// The bits of a pack as a vector type, whose accesses the compiler does not take apart.
template <u32 BYTES> struct Vector { uint4 parts[BYTES / 16]; };
template <> struct Vector<8> { uint2 part; };
template <> struct Vector<4> { u32 part; };

// The whole pack that lies at `from`.
template <u32 LEN = PACK, class V> __device__ Pack<V, LEN> load_whole(const V* from) {
  Pack<V, LEN> pack;
  auto bits = *reinterpret_cast<const Vector<sizeof pack>*>(from);
  memcpy(&pack, &bits, sizeof pack);
  return pack;
}

template <u32 LEN, class V> __device__ void store_whole(V* to, Pack<V, LEN> pack) {
  Vector<sizeof pack> bits;
  memcpy(&bits, &pack, sizeof pack);
  *reinterpret_cast<Vector<sizeof pack>*>(to) = bits;
}

// At least one element, `step` apart. The rest of the pack repeats the first.
template <u32 LEN = PACK, class V> __device__ Pack<V, LEN> load(const V* from, u32 len, i64 step = 1) {
  if (LEN > 1 && Pack<V, LEN>::lies_at(from, len, step)) return load_whole<LEN>(from);
  auto pack = Pack<V, LEN>::repeat(*from);
  UNROLL for (u32 e = 1; e < LEN; ++e) if (e < len) pack.of[e] = from[e * step];
  return pack;
}

template <u32 LEN, class V> __device__ void store(V* to, Pack<V, LEN> pack, u32 len, i64 step = 1) {
  if (LEN > 1 && pack.lies_at(to, len, step)) return store_whole(to, pack);
  *to = pack.of[0];
  UNROLL for (u32 e = 1; e < LEN; ++e) if (e < len) to[e * step] = pack.of[e];
}

__device__ inline u64 packs_in(u64 count) { return (count + PACK - 1) / PACK; }

// The length of the pack that starts at `first`.
__device__ inline u32 pack_len(u64 first, u64 count) { return u32(minimum<u64>(count - first, PACK)); }

// Pack `i` of rows of `cols`. No pack spans two rows.
struct RowPack {
  u64 row, column, first;
  u32 len;

  __device__ RowPack(u64 i, u64 cols)
      : row(i / packs_in(cols)), column((i - row * packs_in(cols)) * PACK), first(row * cols + column),
        len(pack_len(column, cols)) {}
};

// A `WalkOf<N>` in `count` packs, which lie along its innermost axis.
template <u32 N> struct PackedWalk {
  // `adjacent` counts the whole packs if all operands are contiguous, and is 0 otherwise.
  u64 count, adjacent, packs_per_row, row_len;
  i64 steps[N];
  WalkOf<N> rows;
};

// Pack `i` of each operand of a walk.
template <u32 N, u32 LEN = PACK> struct WalkedPack {
  const PackedWalk<N>& walk;
  OffsetsOf<N> at = {};
  u32 len;

  __device__ WalkedPack(const PackedWalk<N>& walk, u64 i) : walk(walk) {
    if (walk.rows.rank > 0) {
      u64 row = i / walk.packs_per_row;
      i -= row * walk.packs_per_row;
      at = locate(walk.rows, row);
    }
    len = u32(minimum<u64>(walk.row_len - i * LEN, LEN));
    UNROLL for (u32 n = 0; n < N; ++n) at.of[n] += i64(i * LEN) * walk.steps[n];
  }

  template <class V> __device__ Pack<V, LEN> read(u32 n, const V* array) const {
    return load<LEN>(array + at.of[n], len, walk.steps[n]);
  }

  // Of an array or, if that is null, of one number.
  template <class V> __device__ Pack<V, LEN> read(u32 n, const V* array, V number) const {
    return array ? read(n, array) : Pack<V, LEN>::repeat(number);
  }

  // The output is the last operand.
  template <class V> __device__ void write(V* out, Pack<V, LEN> pack) const {
    store(out + at.of[N - 1], pack, len, walk.steps[N - 1]);
  }
};

// What a formula of formulas.cuh is applied to. Its result replaces `a`.
template <class V, u32 LEN> struct Operands {
  Pack<V, LEN> a, b, c;

  template <class Formula> __device__ void unrolled(Formula formula) {
    UNROLL for (u32 e = 0; e < LEN; ++e) {
      V in[] = {a.of[e], b.of[e], c.of[e]};
      formula(in, &a.of[e]);
    }
  }

  // With one copy of the formula. Registers cannot be indexed, so the packs rotate.
  template <class Formula> __device__ void in_turn(Formula formula) {
    NO_UNROLL for (u32 e = 0; e < LEN; ++e) {
      V in[] = {a.of[0], b.of[0], c.of[0]}, result;
      formula(in, &result);
      a.push(result);
      b.push(in[1]);
      c.push(in[2]);
    }
  }
};
