// The part of cuBLAS that we use: column-major products, with its rules for arguments.

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "simulator.h"

using namespace sim;

namespace {

constexpr int NOT_INITIALIZED = 1, INVALID_ARGUMENT = 7, TF32_MATH = 3;

struct Handle {
  Stream* stream = nullptr;
  Address workspace = 0;
  size_t workspace_bytes = 0;
  int math_mode = 0;
};

// TF32 keeps ten bits of a float's mantissa.
double factor(const Handle&, double value) { return value; }
float factor(const Handle& handle, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  if (handle.math_mode == TF32_MATH) bits &= ~0x1fffu;
  return memcpy(&value, &bits, sizeof bits), value;
}

// A batch of matrices that are `rows` x `cols` after the transposition, if there is one.
struct Matrices {
  bool transposed;
  Address start;
  long rows, cols, leading, stride;

  long at(long row, long col) const { return transposed ? col + row * leading : row + col * leading; }
  bool is_valid() const { return rows > 0 && cols > 0 && stride >= 0 && leading >= (transposed ? cols : rows); }

  template <class T> T* matrix(const Device* device, long n) const {
    return (T*)translate(device, start + n * stride * sizeof(T), (at(rows - 1, cols - 1) + 1) * sizeof(T));
  }
};

template <class T> int gemm(Handle handle, T alpha, Matrices a, Matrices b, T beta, Matrices c, int batch) {
  if (!a.is_valid() || !b.is_valid() || !c.is_valid()) return INVALID_ARGUMENT;
  if (handle.workspace_bytes < 4 << 20) fail("cuBLAS was given less workspace than NVIDIA advises");
  ++counter("gemms");
  enqueue(handle.stream, [=] {
    Device* device = handle.stream->device;
    memset(translate(device, handle.workspace, handle.workspace_bytes), 0xff, 16 << 10);
    // With `a` packed by columns, the inner loop can use the host's vectors.
    std::vector<T> packed(a.rows * a.cols), sums;
    for (long n = 0; n < batch; ++n) {
      T *x = a.matrix<T>(device, n), *y = b.matrix<T>(device, n), *out = c.matrix<T>(device, n);
      for (long p = 0; p < a.cols; ++p) {
        for (long row = 0; row < a.rows; ++row) packed[p * a.rows + row] = factor(handle, x[a.at(row, p)]);
      }
      for (long col = 0; col < c.cols; ++col) {
        sums.assign(c.rows, 0);
        for (long p = 0; p < a.cols; ++p) {
          T *column = &packed[p * a.rows], scale = factor(handle, y[b.at(p, col)]);
          for (T& sum : sums) sum += *column++ * scale;
        }
        for (long row = 0; row < c.rows; ++row) {
          T& to = out[c.at(row, col)];
          to = alpha * sums[row] + (beta == 0 ? 0 : beta * to);
        }
      }
    }
  });
  return SUCCESS;
}

}  // namespace

extern "C" {

int cuCtxGetCurrent(Device** handle);

// The major version. A copy of this library that is named like version 13 says that it is.
int cublasGetProperty(int, int* version) {
  Dl_info library;
  dladdr(reinterpret_cast<void*>(cublasGetProperty), &library);
  return *version = strstr(library.dli_fname, ".so.13") ? 13 : 12, SUCCESS;
}

// A copy of this library sees no context, and so fails as one does that cannot use the driver.
int cublasCreate_v2(Handle** handle) {
  Device* context;
  cuCtxGetCurrent(&context);
  if (!context) return NOT_INITIALIZED;
  return *handle = new Handle, SUCCESS;
}

int cublasDestroy_v2(Handle* handle) { return delete handle, SUCCESS; }
int cublasSetMathMode(Handle* handle, int mode) { return handle->math_mode = mode, SUCCESS; }

// As documented, this also forgets the workspace.
int cublasSetStream_v2(Handle* handle, Stream* stream) { return *handle = {stream, 0, 0, handle->math_mode}, SUCCESS; }

int cublasSetWorkspace_v2(Handle* handle, Address workspace, size_t bytes) {
  if (workspace % 256) return INVALID_ARGUMENT;
  return handle->workspace = workspace, handle->workspace_bytes = bytes, SUCCESS;
}

#define GEMM(name, T)                                                                                          \
  int name(Handle* handle, int op_a, int op_b, int m, int n, int k, const T* alpha, Address a, int lda,        \
           long stride_a, Address b, int ldb, long stride_b, const T* beta, Address c, int ldc, long stride_c, \
           int batch) {                                                                                        \
    LOCKED;                                                                                                    \
    trace(#name, {m, n, k, batch});                                                                            \
    return gemm(*handle, *alpha, {op_a != 0, a, m, k, lda, stride_a}, {op_b != 0, b, k, n, ldb, stride_b},     \
                *beta, {false, c, m, n, ldc, stride_c}, batch);                                                \
  }
GEMM(cublasSgemmStridedBatched, float)
GEMM(cublasDgemmStridedBatched, double)
}
