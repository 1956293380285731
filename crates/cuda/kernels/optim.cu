// Optimiser updates, each in one pass.
// Types: f32 f64

#include "formulas.cuh"

template <u32 N> struct Constants { T values[N]; };

KERNEL(adam)(u64 count, Constants<10> constants, const T* grad, T* param, T* m, T* v) {
  FOR_EACH(i, count) {
    T in[] = {param[i], grad[i], m[i], v[i]}, out[3];
    adam_formula(constants.values, in, out);
    param[i] = out[0];
    m[i] = out[1];
    v[i] = out[2];
  }
}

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

// `velocity` may be null.
KERNEL(sgd)(u64 count, Constants<4> constants, const T* grad, T* param, T* velocity) {
  FOR_EACH(i, count) {
    T in[] = {param[i], grad[i], operand(velocity, T(0), i)}, out[2];
    if (velocity) {
      momentum_formula(constants.values, in, out);
      velocity[i] = out[1];
    } else {
      sgd_formula(constants.values, in, out);
    }
    param[i] = out[0];
  }
}
