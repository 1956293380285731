// What a kernel file needs in order to compile for the host.
#pragma once

#include <math.h>
#include <string.h>

#include <utility>

#define __global__
#define __device__
#define __launch_bounds__(threads)
// Blocks run one at a time.
#define __shared__ static

struct Dim { unsigned x; };
extern __attribute__((visibility("hidden"))) Dim threadIdx, blockIdx, gridDim;

void __syncthreads();

inline double __longlong_as_double(long long bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

inline float __uint_as_float(unsigned bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

inline unsigned __float_as_uint(float value) {
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline unsigned atomicCAS(unsigned* place, unsigned expected, unsigned value) {
  return *place == expected ? std::exchange(*place, value) : *place;
}

namespace sim {

struct Parameter {
  size_t size;
  bool is_pointer;
};

struct Kernel {
  const char* name;
  void (*run)(void** arguments);
  const Parameter* parameters;
  size_t count;
};

bool add_kernel(Kernel kernel);

template <class P> constexpr bool IS_POINTER = false;
template <class P> constexpr bool IS_POINTER<P*> = true;

template <auto entry, class... P, size_t... I> bool add_kernel(const char* name, std::index_sequence<I...>) {
  static const Parameter parameters[] = {{sizeof(P), IS_POINTER<P>}...};
  auto run = [](void** arguments) { entry(*static_cast<P*>(arguments[I])...); };
  return add_kernel({name, run, parameters, sizeof...(P)});
}

template <auto entry, class... P> bool add_kernel(const char* name, void (*)(P...)) {
  return add_kernel<entry, P...>(name, std::index_sequence_for<P...>());
}

}  // namespace sim

#define REGISTER(entry) static bool entry##_registered = sim::add_kernel<entry>(#entry, entry);
