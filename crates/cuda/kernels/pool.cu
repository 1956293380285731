// Max and average pooling, and their gradients. The window is not dilated.
// Types: f32 f64

#include "window.cuh"

struct Span { u64 start, end; };

// The pixels that the window at `place` covers.
__device__ inline Span covered(const Window& w, u32 axis, u64 place) {
  i64 start = w.pixel(axis, place, 0);
  return {u64(maximum<i64>(start, 0)), minimum<u64>(start + w.kernel[axis], w.input[axis])};
}

// The places whose windows cover `pixel`.
__device__ inline Span covering(const Window& w, u32 axis, u64 pixel) {
  u64 at = pixel + w.padding[axis];
  u64 start = at < w.kernel[axis] ? 0 : (at - w.kernel[axis]) / w.stride[axis] + 1;
  return {start, minimum<u64>(at / w.stride[axis] + 1, w.output[axis])};
}

// A mean over a window, which is exact if all its values are equal.
struct Average {
  T sum = 0, first = 0;
  u64 repeats = 0;

  __device__ void add(T value) {
    if (repeats == 0) first = value;
    repeats += value == first;
    sum += value;
  }

  __device__ T over(u64 taps) const { return repeats == taps ? first : sum / T(taps); }
};

// The mean of each window, or else its last NaN or first largest value. `winners` may be null.
KERNEL(pool2d)(u64 count, Window w, bool mean, const T* x, T* y, u32* winners) {
  FOR_EACH(i, count) {
    u64 plane = i;
    Span cols = covered(w, 1, peel(plane, w.output[1])), rows = covered(w, 0, peel(plane, w.output[0]));
    Average values;
    T best = T(-infinity());
    u64 winner = rows.start * w.input[1] + cols.start;
    NO_UNROLL for (u64 row = rows.start; row < rows.end; ++row) {
      NO_UNROLL for (u64 col = cols.start; col < cols.end; ++col) {
        u64 pixel = row * w.input[1] + col;
        T value = x[plane * w.pixels() + pixel];
        values.add(value);
        if (value > best || value != value) best = value, winner = pixel;
      }
    }
    y[i] = mean ? values.over(w.taps()) : best;
    if (winners) winners[i] = u32(winner);
  }
}

// Of the maximum, or of the mean if `winners` is null. Each pixel gathers, so there are no atomics.
KERNEL(pool2d_grad)(u64 count, Window w, const T* dy, const u32* winners, T* dx) {
  FOR_EACH(i, count) {
    u64 plane = i, pixel = peel(plane, w.pixels());
    Span downs = covering(w, 0, pixel / w.input[1]), acrosses = covering(w, 1, pixel % w.input[1]);
    Average values;
    NO_UNROLL for (u64 down = downs.start; down < downs.end; ++down) {
      NO_UNROLL for (u64 across = acrosses.start; across < acrosses.end; ++across) {
        u64 at = plane * w.places() + down * w.output[1] + across;
        if (!winners || winners[at] == pixel) values.add(dy[at]);
      }
    }
    dx[i] = winners ? values.sum : values.over(w.taps());
  }
}
