// Optimiser updates, each in one pass, and what clipping their gradients needs.
// Types: f32 f64

#include "packs.cuh"
#include "formulas.cuh"

// See src/batch.rs.
constexpr u32 BATCH_TENSORS = 32, CONSTANTS = 10;

struct Tensor {
  const T* source;
  T* targets[3];
  u64 count;
  struct alignas(8) { T value; } constants[CONSTANTS];
};

// The tensors of one launch. Each has the blocks from the end of those before it to its own.
struct Batch {
  u32 ends[BATCH_TENSORS];
  Tensor tensors[BATCH_TENSORS];
  u64 len;
};

// This block's tensor.
struct Share {
  const T* source;
  T *targets[3], constants[CONSTANTS];
  u64 count;
  u32 block, blocks;

  __device__ Share(const Batch& batch) {
    u32 n = 0, first = 0;
    NO_UNROLL for (; blockIdx.x >= batch.ends[n]; ++n) first = batch.ends[n];
    const Tensor& tensor = batch.tensors[n];
    source = tensor.source;
    count = tensor.count;
    UNROLL for (u32 i = 0; i < 3; ++i) targets[i] = tensor.targets[i];
    UNROLL for (u32 i = 0; i < CONSTANTS; ++i) constants[i] = tensor.constants[i].value;
    block = blockIdx.x - first;
    blocks = batch.ends[n] - first;
  }

  // Calls `use(first, len)` for each pack of this thread.
  template <class Use> __device__ void each_pack(Use use) const {
    NO_UNROLL for (u64 first = (block * THREADS + threadIdx.x) * PACK; first < count; first += blocks * THREADS * PACK) {
      use(first, pack_len(first, count));
    }
  }

  // `formula` maps the parameter, the gradient and the state to the `N` targets: the parameter and the state.
  template <u32 N, class Formula> __device__ void update(Formula formula) const {
    each_pack([&](u64 first, u32 len) {
      Pack<T> grad = load(source + first, len), values[N];
      UNROLL for (u32 n = 0; n < N; ++n) values[n] = load(targets[n] + first, len);
      UNROLL for (u32 e = 0; e < PACK; ++e) {
        T in[4] = {values[0].of[e], grad.of[e]}, out[3];
        UNROLL for (u32 n = 1; n < N; ++n) in[n + 1] = values[n].of[e];
        formula(constants, in, out);
        UNROLL for (u32 n = 0; n < N; ++n) values[n].of[e] = out[n];
      }
      UNROLL for (u32 n = 0; n < N; ++n) store(targets[n] + first, values[n], len);
    });
  }
};

KERNEL(adam)(Batch batch) { Share(batch).update<3>(adam_formula<T>); }
KERNEL(momentum)(Batch batch) { Share(batch).update<2>(momentum_formula<T>); }
KERNEL(sgd)(Batch batch) { Share(batch).update<1>(sgd_formula<T>); }

KERNEL(scale)(Batch batch) {
  Share share(batch);
  share.each_pack([&](u64 first, u32 len) {
    Pack<T> values = load(share.targets[0] + first, len);
    UNROLL for (T& value : values.of) value *= share.constants[0];
    store(share.targets[0] + first, values, len);
  });
}

// Each block's sum of the squares of its source.
KERNEL(squares)(Batch batch, f64* out) {
  Share share(batch);
  f64 total = 0;
  share.each_pack([&](u64 first, u32 len) {
    Pack<T> values = load(share.source + first, len);
    UNROLL for (u32 e = 0; e < PACK; ++e) if (e < len) total = fma(f64(values.of[e]), f64(values.of[e]), total);
  });
  total = Team(THREADS).sum(total);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

template <u32 N> struct Constants { T values[N]; };

// A block of threads takes the 256 elements that share a scale. The codes are those of
// `adam_8bit.rs` in ndspace-ops.
KERNEL(adam_8bit)(u64 count, Constants<10> constants, Constants<2> for_codes, const T* grad, T* param,
                  u8* m_codes, T* m_scales, u8* v_codes, T* v_scales) {
  Team team(THREADS);
  u64 i = team.item * THREADS + team.member;
  T offset = for_codes.values[0], root_floor = for_codes.values[1], m = 0, root = 0;
  if (i < count) {
    m = T((signed char)m_codes[i]);
    root = T(v_codes[i]);
    root = root * root * (v_scales[team.item] / T(255 * 255));
    if (root < root_floor) root = 0;
    T in[] = {param[i], grad[i], m * fabs(m) * (m_scales[team.item] / T(127 * 127)), root * root}, out[3];
    adam_formula(constants.values, in, out);
    param[i] = out[0];
    m = out[1];
    root = sqrt(out[2]);
  }
  auto larger = [](T a, T b) { return maximum(a, b); };
  T m_scale = team.fold(T(fabs(m)), larger), root_scale = team.fold(root, larger);
  if (team.member == 0) {
    m_scales[team.item] = m_scale;
    v_scales[team.item] = root_scale;
  }
  if (i >= count) return;
  auto code = [=](T size, T scale, T top, T least) {
    T rounded = rint(fma(sqrt(size * (scale == 0 ? T(0) : 1 / scale)), top, offset));
    return i32(rounded > least ? rounded : least);
  };
  m_codes[i] = u8((m < 0 ? -1 : 1) * code(fabs(m), m_scale, 127, 0));
  v_codes[i] = u8(code(root, root_scale, 255, 2));
}
