// What every kernel file can use. Each file is compiled once per type on its `// Types:` line,
// with that type as `T`. `IS_FLOAT` says whether it is f16, bf16, f32 or f64.

typedef unsigned char u8;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;  // usize in Rust
typedef float f32;
typedef double f64;

// The 16-bit floats only store. They round to the nearest, with ties to even.
struct bf16 {
  unsigned short bits;

  bf16() = default;
  __device__ explicit bf16(f32 value) {
    u32 x = __float_as_uint(value);
    bits = value != value ? x >> 16 | 0x40 : (x + 0x7fff + (x >> 16 & 1)) >> 16;
  }
  __device__ operator f32() const { return __uint_as_float(u32(bits) << 16); }
};

struct f16 {
  unsigned short bits;

  f16() = default;
  __device__ explicit f16(f32 value) {
    u32 x = __float_as_uint(value) & 0x7fffffff;
    u32 normal = (x - (112 << 23) + 0xfff + (x >> 13 & 1)) >> 13;
    // The last place of 0.5 is that of a subnormal f16, so the sum rounds as needed.
    u32 subnormal = __float_as_uint(__uint_as_float(x) + 0.5f) - __float_as_uint(0.5f);
    u32 size = value != value ? 0x7e00 : x >= 143 << 23 ? 0x7c00 : x >= 113 << 23 ? normal : subnormal;
    bits = (__float_as_uint(value) >> 16 & 0x8000) | size;
  }
  __device__ operator f32() const {
    u32 size = bits & 0x7fff;
    u32 x = size >= 0x7c00 ? size << 13 | 0x7f800000 : __float_as_uint(__uint_as_float(size << 13) * 0x1p112f);
    return __uint_as_float(u32(bits & 0x8000) << 16 | x);
  }
};

// The type in which values of `T` are computed with.
template <class T> struct Widened { typedef T Type; };
template <> struct Widened<f16> { typedef f32 Type; };
template <> struct Widened<bf16> { typedef f32 Type; };

constexpr u32 THREADS = 256;
constexpr u32 WARP = 32;
constexpr u32 MAX_RANK = 6;

// Begins the definition of the entry point `name_T`.
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(THREADS) ENTRY(name)

// Shares `0..count` among the threads of a `LaunchGrid::each`.
#define FOR_EACH(i, count) \
  NO_UNROLL for (u64 i = u64(blockIdx.x) * THREADS + threadIdx.x; i < (count); i += u64(gridDim.x) * THREADS)

// Keeps the PTX short where unrolling gains nothing.
#define NO_UNROLL _Pragma("unroll 1")
#define UNROLL _Pragma("unroll")

// Arithmetic as on the CPU: integers wrap, their division rounds down and gives 0 for a divisor
// of 0, and NaN wins a maximum or minimum.
template <class T> struct Wrapping { typedef T Type; };
template <> struct Wrapping<i32> { typedef u32 Type; };
template <> struct Wrapping<i64> { typedef u64 Type; };
template <class T> __device__ T plus(T a, T b) { return T(typename Wrapping<T>::Type(a) + b); }
template <class T> __device__ T minus(T a, T b) { return T(typename Wrapping<T>::Type(a) - b); }
template <class T> __device__ T times(T a, T b) { return T(typename Wrapping<T>::Type(a) * b); }
template <class T> __device__ T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> __device__ T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> __device__ T divide(T a, T b) {
  if (b == 0) return 0;
  if (i64(b) == -1) return minus(T(0), a);
  return a / b - (a % b != 0 && (i64(a) < 0) != (i64(b) < 0));
}
template <> __device__ inline f32 divide(f32 a, f32 b) { return a / b; }
template <> __device__ inline f64 divide(f64 a, f64 b) { return a / b; }

__device__ inline f64 infinity() { return __longlong_as_double(0x7ff0000000000000); }
__device__ inline f64 not_a_number() { return __longlong_as_double(0x7ff8000000000000); }

// Walks `N` strided operands in row-major order. Axes are merged, the innermost first, so contiguous
// operands need no division. The compiler divides in 32 bits where both numbers fit.
template <u32 N> struct WalkOf {
  u64 count, rank;
  u64 dims[MAX_RANK];
  i64 strides[MAX_RANK][N];
};

template <u32 N> struct OffsetsOf { i64 of[N]; };

typedef WalkOf<4> Walk;
typedef OffsetsOf<4> Offsets;

// Where element `i` lies in each operand.
template <u32 N> __device__ OffsetsOf<N> locate(const WalkOf<N>& walk, u64 i) {
  OffsetsOf<N> at = {};
  NO_UNROLL for (u32 axis = 0; axis < walk.rank; ++axis) {
    u64 index = i;
    if (axis + 1 < walk.rank) {
      i /= walk.dims[axis];
      index -= i * walk.dims[axis];
    }
    UNROLL for (u32 n = 0; n < N; ++n) at.of[n] += i64(index) * walk.strides[axis][n];
  }
  return at;
}

// An operand is an array or, if that is null, one number.
template <class T> __device__ T operand(const T* array, T number, i64 at) { return array ? array[at] : number; }

// The `value` of the thread in this warp whose number differs by the bit `gap`. All of the warp must ask.
template <class V> __device__ V exchange(V value, u32 gap) {
  u32 words[(sizeof(V) + 3) / 4] = {};
  memcpy(words, &value, sizeof(V));
  UNROLL for (u32& word : words) word = __shfl_xor_sync(0xffffffff, word, gap);
  memcpy(&value, words, sizeof(V));
  return value;
}

// The threads of a `LaunchGrid::teams` that share one item, such as a row. Their number is a power of
// two. The last block may have teams whose `item` is past the end. They must still call `fold`.
struct Team {
  u64 item;
  u32 member, size, spacing;

  // Neighbouring threads should read neighbouring memory. So for items that lie side by side,
  // like columns, the teams are interleaved.
  __device__ Team(u32 size, bool interleaved = false) : size(size) {
    u32 size_bits = 31 - __clz(size), teams = THREADS >> size_bits;
    item = u64(blockIdx.x) * teams + (interleaved ? threadIdx.x & (teams - 1) : threadIdx.x >> size_bits);
    member = interleaved ? (threadIdx.x << size_bits) / THREADS : threadIdx.x & (size - 1);
    spacing = interleaved ? teams : 1;
  }

  // Combines the members' values in a fixed order, and gives all of them the result. `combine` is
  // commutative. Within a warp it needs no barrier, so it does not order the members' accesses.
  template <class V, class Combine> __device__ V fold(V value, Combine combine) const {
    __shared__ V values[THREADS];
    u32 reach = spacing * size, apart = maximum(spacing, WARP);
    NO_UNROLL for (u32 gap = spacing; gap < minimum(reach, WARP); gap *= 2) value = combine(value, exchange(value, gap));
    if (reach <= apart) return value;
    values[threadIdx.x] = value;
    __syncthreads();
    u32 first = threadIdx.x & ~(reach - apart);
    value = values[first];
    NO_UNROLL for (u32 next = apart; next < reach; next += apart) value = combine(value, values[first + next]);
    __syncthreads();
    return value;
  }

  template <class V> __device__ V sum(V value) const {
    return fold(value, [](V a, V b) { return plus(a, b); });
  }
};

// This member's share of `0..len`.
#define FOR_SHARE(i, team, len) NO_UNROLL for (u64 i = (team).member; i < (len); i += (team).size)

// Bad input, for the host to report at its next read. See src/fault.rs.
struct Fault {
  enum Kind : u32 { NONE, BAD_LABEL, BAD_INDEX, BAD_GATHER, BAD_SCATTER, BAD_WEIGHT, FEW_WEIGHTS };
  u32 kind, value;
  u64 position, limit;
};

__device__ inline void report(Fault* fault, Fault::Kind kind, u32 value, u64 position, u64 limit) {
  if (atomicCAS(&fault->kind, u32(Fault::NONE), u32(kind)) != Fault::NONE) return;
  fault->value = value;
  fault->position = position;
  fault->limit = limit;
}
