// The part of cuBLAS that we use: column-major products, with its rules for arguments.

#include <algorithm>
#include <cstring>

#include "simulator.h"

using namespace sim;

namespace {

constexpr int INVALID_ARGUMENT = 7;

struct Handle {
  Stream* stream = nullptr;
  Address workspace = 0;
  size_t workspace_bytes = 0;
};

// A batch of matrices that are `rows` x `cols` after the transposition, if there is one.
struct Operand {
  bool transposed;
  Address start;
  long rows, cols, leading, stride;

  long at(long row, long col) const { return transposed ? col + row * leading : row + col * leading; }
  bool is_valid() const { return rows > 0 && cols > 0 && stride >= 0 && leading >= (transposed ? cols : rows); }

  template <class T> T* matrix(const Device* device, long n) const {
    return (T*)translate(device, start + n * stride * sizeof(T), (at(rows - 1, cols - 1) + 1) * sizeof(T));
  }
};

template <class T> int gemm(Handle handle, T alpha, Operand a, Operand b, T beta, Operand c, int batch) {
  if (!a.is_valid() || !b.is_valid() || !c.is_valid()) return INVALID_ARGUMENT;
  if (handle.workspace_bytes < 16 << 10) fail("cuBLAS was not given a workspace");
  ++counter("gemms");
  enqueue(handle.stream, [=] {
    Device* device = handle.stream->device;
    memset(translate(device, handle.workspace, handle.workspace_bytes), 0xff, handle.workspace_bytes);
    for (long n = 0; n < batch; ++n) {
      T *x = a.matrix<T>(device, n), *y = b.matrix<T>(device, n), *out = c.matrix<T>(device, n);
      for (long col = 0; col < c.cols; ++col) {
        for (long row = 0; row < c.rows; ++row) {
          T sum = 0, &to = out[c.at(row, col)];
          for (long p = 0; p < a.cols; ++p) sum += x[a.at(row, p)] * y[b.at(p, col)];
          to = alpha * sum + (beta == 0 ? 0 : beta * to);
        }
      }
    }
  });
  return SUCCESS;
}

}  // namespace

extern "C" {

int cublasCreate_v2(Handle** handle) {
  LOCKED;
  return current(), *handle = new Handle, SUCCESS;
}

// As documented, this also forgets the workspace.
int cublasSetStream_v2(Handle* handle, Stream* stream) { return *handle = {stream}, SUCCESS; }

int cublasSetWorkspace_v2(Handle* handle, Address workspace, size_t bytes) {
  if (workspace % 256) return INVALID_ARGUMENT;
  return *handle = {handle->stream, workspace, bytes}, SUCCESS;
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
