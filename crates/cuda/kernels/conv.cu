// Direct convolution and its gradients. `inputs` and `outputs` count the channels of one group.
// Types: f32 f64

#include "window.cuh"

// A thread computes this many channels, so that each value it reads is used as often.
constexpr u32 CHANNELS = 8;

struct Sums {
  T of[CHANNELS];

  // Adds `value` times each of the first `count` factors, which lie `step` apart.
  __device__ void add(T value, const T* factors, u64 step, u64 count) {
    _Pragma("unroll") for (u32 c = 0; c < CHANNELS; ++c) {
      if (c < count) of[c] = fma(value, factors[c * step], of[c]);
    }
  }

  // `bias` may be null.
  __device__ void store(T* to, u64 step, u64 count, const T* bias = nullptr) const {
    _Pragma("unroll") for (u32 c = 0; c < CHANNELS; ++c) {
      if (c < count) to[c * step] = of[c] + operand(bias, T(0), c);
    }
  }
};

__device__ inline u64 bundles(u64 channels) { return (channels + CHANNELS - 1) / CHANNELS; }

KERNEL(conv2d)(u64 batch, u64 groups, u64 inputs, u64 outputs, Window w, const T* x, const T* weights, const T* bias,
               T* y) {
  FOR_EACH(i, batch * groups * bundles(outputs) * w.places()) {
    u64 image = i, across = peel(image, w.output[1]), down = peel(image, w.output[0]);
    u64 first = peel(image, bundles(outputs)) * CHANNELS, group = peel(image, groups);
    u64 channel = group * outputs + first, filter = inputs * w.taps();
    const T* plane = x + (image * groups + group) * inputs * w.pixels();
    const T* weight = weights + channel * filter;
    Sums sums = {};
    NO_UNROLL for (u64 input = 0; input < inputs; ++input, plane += w.pixels()) {
      NO_UNROLL for (u64 ky = 0; ky < w.kernel[0]; ++ky) {
        NO_UNROLL for (u64 kx = 0; kx < w.kernel[1]; ++kx, ++weight) {
          u64 row = w.pixel(0, down, ky), col = w.pixel(1, across, kx);
          T value = row < w.input[0] && col < w.input[1] ? plane[row * w.input[1] + col] : T(0);
          sums.add(value, weight, filter, outputs - first);
        }
      }
    }
    T* to = y + (image * groups * outputs + channel) * w.places() + down * w.output[1] + across;
    sums.store(to, w.places(), outputs - first, bias ? bias + channel : nullptr);
  }
}

// Each pixel gathers from the windows that read it, so there are no atomics.
KERNEL(conv2d_input_grad)(u64 batch, u64 groups, u64 inputs, u64 outputs, Window w, const T* dy, const T* weights,
                          T* dx) {
  FOR_EACH(i, batch * groups * bundles(inputs) * w.pixels()) {
    u64 image = i, col = peel(image, w.input[1]), row = peel(image, w.input[0]);
    u64 first = peel(image, bundles(inputs)) * CHANNELS, group = peel(image, groups);
    Sums sums = {};
    NO_UNROLL for (u64 ky = 0; ky < w.kernel[0]; ++ky) {
      u64 down = w.place(0, row, ky);
      NO_UNROLL for (u64 kx = 0; down < w.output[0] && kx < w.kernel[1]; ++kx) {
        u64 across = w.place(1, col, kx);
        if (across >= w.output[1]) continue;
        const T* grad = dy + (image * groups + group) * outputs * w.places() + down * w.output[1] + across;
        const T* weight = weights + (group * outputs * inputs + first) * w.taps() + ky * w.kernel[1] + kx;
        NO_UNROLL for (u64 output = 0; output < outputs; ++output) {
          sums.add(grad[output * w.places()], weight + output * inputs * w.taps(), w.taps(), inputs - first);
        }
      }
    }
    T* to = dx + ((image * groups + group) * inputs + first) * w.pixels() + row * w.input[1] + col;
    sums.store(to, w.pixels(), inputs - first);
  }
}

// Writes `parts` gradients, one after another, each from its share of the windows.
KERNEL(conv2d_weight_grad)(u64 batch, u64 groups, u64 inputs, u64 outputs, Window w, u64 parts, u32 team_size,
                           const T* x, const T* dy, T* dweights) {
  Team team(team_size);
  u64 part = team.item, kx = peel(part, w.kernel[1]), ky = peel(part, w.kernel[0]), input = peel(part, inputs);
  u64 first = peel(part, bundles(outputs)) * CHANNELS, group = peel(part, groups), filter = inputs * w.taps();
  Sums sums = {};
  NO_UNROLL for (u64 i = part * team.size + team.member; part < parts && i < batch * w.places();
                 i += parts * team.size) {
    u64 image = i, place = peel(image, w.places()), down = place, across = peel(down, w.output[1]);
    u64 row = w.pixel(0, down, ky), col = w.pixel(1, across, kx), unit = image * groups + group;
    bool inside = row < w.input[0] && col < w.input[1];
    T value = inside ? x[(unit * inputs + input) * w.pixels() + row * w.input[1] + col] : T(0);
    sums.add(value, dy + (unit * outputs + first) * w.places() + place, w.places(), outputs - first);
  }
  sums = team.fold(sums, [](Sums a, Sums b) {
    _Pragma("unroll") for (u32 c = 0; c < CHANNELS; ++c) a.of[c] += b.of[c];
    return a;
  });
  if (part >= parts || team.member != 0) return;
  T* to = dweights + ((part * groups + group) * outputs + first) * filter + input * w.taps() + ky * w.kernel[1] + kx;
  sums.store(to, filter, outputs - first);
}
