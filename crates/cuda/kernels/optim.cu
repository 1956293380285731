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
