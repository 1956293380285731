// Generated from the formulas of ndspace-ops by `.ci/cuda generate`. Do not edit.

constexpr u32 FIRST_FLOAT_CODE = 6;

template <class T, u32 LEN> __device__ void number_formula(u32 code, Operands<T, LEN>& operands) {
  if (code == 0) return operands.unrolled([](const T* in, T* out) {  // add
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = plus(v0, v1);
    out[0] = v2;
  });
  if (code == 1) return operands.unrolled([](const T* in, T* out) {  // sub
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = minus(v0, v1);
    out[0] = v2;
  });
  if (code == 2) return operands.unrolled([](const T* in, T* out) {  // mul
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = times(v0, v1);
    out[0] = v2;
  });
  if (code == 3) return operands.unrolled([](const T* in, T* out) {  // div
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = divide(v0, v1);
    out[0] = v2;
  });
  if (code == 4) return operands.unrolled([](const T* in, T* out) {  // maximum
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = maximum(v0, v1);
    out[0] = v2;
  });
  if (code == 5) return operands.unrolled([](const T* in, T* out) {  // minimum
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = minimum(v0, v1);
    out[0] = v2;
  });
}

template <class T, u32 LEN> __device__ void float_formula(u32 code, Operands<T, LEN>& operands) {
  if (code == 6) return operands.unrolled([](const T* in, T* out) {  // mul_add
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = in[2];
    const auto v3 = fma(v0, v1, v2);
    out[0] = v3;
  });
  if (code == 7) return operands.in_turn([](const T* in, T* out) {  // pow
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = floor(v1);
    const auto v3 = v2 == v1;
    const auto v4 = fabs(v0);
    const auto v5 = v3 ? v4 : v0;
    const auto v6 = plus(v0, v0);
    const auto v7 = v6 == v0;
    const auto v8 = v7 ? v4 : v5;
    const auto v9 = T(1.0);
    const auto v10 = v8 == v9;
    const auto v11 = log(v8);
    const auto v12 = times(v11, v1);
    const auto v13 = exp(v12);
    const auto v14 = v10 ? v9 : v13;
    out[0] = v14;
  });
  if (code == 8) return operands.unrolled([](const T* in, T* out) {  // relu
    const auto v0 = in[0];
    const auto v1 = T(0.0);
    const auto v2 = v0 <= v1;
    const auto v3 = v2 ? v1 : v0;
    out[0] = v3;
  });
  if (code == 9) return operands.unrolled([](const T* in, T* out) {  // relu_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(0.0);
    const auto v3 = v0 <= v2;
    const auto v4 = v3 ? v2 : v1;
    out[0] = v4;
  });
  if (code == 10) return operands.unrolled([](const T* in, T* out) {  // negative
    const auto v0 = in[0];
    const auto v1 = -(v0);
    out[0] = v1;
  });
  if (code == 11) return operands.unrolled([](const T* in, T* out) {  // negative_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = -(v1);
    out[0] = v2;
  });
  if (code == 12) return operands.unrolled([](const T* in, T* out) {  // abs
    const auto v0 = in[0];
    const auto v1 = fabs(v0);
    out[0] = v1;
  });
  if (code == 13) return operands.unrolled([](const T* in, T* out) {  // abs_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(0.0);
    const auto v3 = T(1.0);
    const auto v4 = v2 < v0;
    const auto v5 = v0 < v2;
    const auto v6 = -(v3);
    const auto v7 = fabs(v0);
    const auto v8 = v5 ? v6 : v7;
    const auto v9 = v4 ? v3 : v8;
    const auto v10 = times(v1, v9);
    out[0] = v10;
  });
  if (code == 14) return operands.unrolled([](const T* in, T* out) {  // sign
    const auto v0 = in[0];
    const auto v1 = T(0.0);
    const auto v2 = T(1.0);
    const auto v3 = v1 < v0;
    const auto v4 = v0 < v1;
    const auto v5 = -(v2);
    const auto v6 = fabs(v0);
    const auto v7 = v4 ? v5 : v6;
    const auto v8 = v3 ? v2 : v7;
    out[0] = v8;
  });
  if (code == 15) return operands.unrolled([](const T* in, T* out) {  // sign_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(0.0);
    out[0] = v2;
  });
  if (code == 16) return operands.unrolled([](const T* in, T* out) {  // floor
    const auto v0 = in[0];
    const auto v1 = floor(v0);
    out[0] = v1;
  });
  if (code == 17) return operands.unrolled([](const T* in, T* out) {  // floor_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(0.0);
    out[0] = v2;
  });
  if (code == 18) return operands.unrolled([](const T* in, T* out) {  // ceil
    const auto v0 = in[0];
    const auto v1 = -(v0);
    const auto v2 = floor(v1);
    const auto v3 = -(v2);
    out[0] = v3;
  });
  if (code == 19) return operands.unrolled([](const T* in, T* out) {  // ceil_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(0.0);
    out[0] = v2;
  });
  if (code == 20) return operands.unrolled([](const T* in, T* out) {  // sqrt
    const auto v0 = in[0];
    const auto v1 = sqrt(v0);
    out[0] = v1;
  });
  if (code == 21) return operands.unrolled([](const T* in, T* out) {  // sqrt_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = plus(v0, v0);
    const auto v3 = divide(v1, v2);
    out[0] = v3;
  });
  if (code == 22) return operands.unrolled([](const T* in, T* out) {  // square
    const auto v0 = in[0];
    const auto v1 = times(v0, v0);
    out[0] = v1;
  });
  if (code == 23) return operands.unrolled([](const T* in, T* out) {  // square_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = times(v1, v0);
    const auto v3 = plus(v2, v2);
    out[0] = v3;
  });
  if (code == 24) return operands.unrolled([](const T* in, T* out) {  // recip
    const auto v0 = in[0];
    const auto v1 = T(1.0);
    const auto v2 = divide(v1, v0);
    out[0] = v2;
  });
  if (code == 25) return operands.unrolled([](const T* in, T* out) {  // recip_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = -(v1);
    const auto v3 = times(v2, v0);
    const auto v4 = times(v3, v0);
    out[0] = v4;
  });
  if (code == 26) return operands.in_turn([](const T* in, T* out) {  // exp
    const auto v0 = in[0];
    const auto v1 = exp(v0);
    out[0] = v1;
  });
  if (code == 27) return operands.unrolled([](const T* in, T* out) {  // exp_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = times(v1, v0);
    out[0] = v2;
  });
  if (code == 28) return operands.in_turn([](const T* in, T* out) {  // ln
    const auto v0 = in[0];
    const auto v1 = log(v0);
    out[0] = v1;
  });
  if (code == 29) return operands.unrolled([](const T* in, T* out) {  // ln_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = divide(v1, v0);
    out[0] = v2;
  });
  if (code == 30) return operands.in_turn([](const T* in, T* out) {  // sin
    const auto v0 = in[0];
    const auto v1 = sin(v0);
    out[0] = v1;
  });
  if (code == 31) return operands.in_turn([](const T* in, T* out) {  // sin_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = cos(v0);
    const auto v3 = times(v1, v2);
    out[0] = v3;
  });
  if (code == 32) return operands.in_turn([](const T* in, T* out) {  // cos
    const auto v0 = in[0];
    const auto v1 = cos(v0);
    out[0] = v1;
  });
  if (code == 33) return operands.in_turn([](const T* in, T* out) {  // cos_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = -(v1);
    const auto v3 = sin(v0);
    const auto v4 = times(v2, v3);
    out[0] = v4;
  });
  if (code == 34) return operands.in_turn([](const T* in, T* out) {  // tanh
    const auto v0 = in[0];
    const auto v1 = tanh(v0);
    out[0] = v1;
  });
  if (code == 35) return operands.unrolled([](const T* in, T* out) {  // tanh_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = -(v0);
    const auto v3 = T(1.0);
    const auto v4 = fma(v2, v0, v3);
    const auto v5 = times(v1, v4);
    out[0] = v5;
  });
  if (code == 36) return operands.in_turn([](const T* in, T* out) {  // sigmoid
    const auto v0 = in[0];
    const auto v1 = T(1.0);
    const auto v2 = -(v0);
    const auto v3 = exp(v2);
    const auto v4 = plus(v1, v3);
    const auto v5 = divide(v1, v4);
    out[0] = v5;
  });
  if (code == 37) return operands.unrolled([](const T* in, T* out) {  // sigmoid_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(1.0);
    const auto v3 = minus(v2, v0);
    const auto v4 = times(v0, v3);
    const auto v5 = times(v1, v4);
    out[0] = v5;
  });
  if (code == 38) return operands.in_turn([](const T* in, T* out) {  // erf
    const auto v0 = in[0];
    const auto v1 = erf(v0);
    out[0] = v1;
  });
  if (code == 39) return operands.in_turn([](const T* in, T* out) {  // erf_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(1.1283791670955126);
    const auto v3 = -(v0);
    const auto v4 = times(v3, v0);
    const auto v5 = exp(v4);
    const auto v6 = times(v2, v5);
    const auto v7 = times(v1, v6);
    out[0] = v7;
  });
  if (code == 40) return operands.in_turn([](const T* in, T* out) {  // gelu
    const auto v0 = in[0];
    const auto v1 = T(0.5);
    const auto v2 = T(-0.7071067811865476);
    const auto v3 = times(v0, v2);
    const auto v4 = erfc(v3);
    const auto v5 = times(v1, v4);
    const auto v6 = T(0.0);
    const auto v7 = v5 == v6;
    const auto v8 = T(-0.0);
    const auto v9 = times(v0, v5);
    const auto v10 = v7 ? v8 : v9;
    out[0] = v10;
  });
  if (code == 41) return operands.in_turn([](const T* in, T* out) {  // gelu_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(0.3989422804014327);
    const auto v3 = T(-0.5);
    const auto v4 = times(v3, v0);
    const auto v5 = times(v4, v0);
    const auto v6 = exp(v5);
    const auto v7 = times(v2, v6);
    const auto v8 = T(0.5);
    const auto v9 = T(-0.7071067811865476);
    const auto v10 = times(v0, v9);
    const auto v11 = erfc(v10);
    const auto v12 = times(v8, v11);
    const auto v13 = T(0.0);
    const auto v14 = v7 == v13;
    const auto v15 = fma(v7, v0, v12);
    const auto v16 = v14 ? v12 : v15;
    const auto v17 = times(v1, v16);
    out[0] = v17;
  });
  if (code == 42) return operands.in_turn([](const T* in, T* out) {  // gelu_tanh
    const auto v0 = in[0];
    const auto v1 = times(v0, v0);
    const auto v2 = T(0.07135481627260024);
    const auto v3 = T(1.5957691216057306);
    const auto v4 = fma(v1, v2, v3);
    const auto v5 = times(v0, v4);
    const auto v6 = T(1.0);
    const auto v7 = -(v5);
    const auto v8 = exp(v7);
    const auto v9 = plus(v6, v8);
    const auto v10 = divide(v6, v9);
    const auto v11 = T(0.0);
    const auto v12 = v10 == v11;
    const auto v13 = T(-0.0);
    const auto v14 = times(v0, v10);
    const auto v15 = v12 ? v13 : v14;
    out[0] = v15;
  });
  if (code == 43) return operands.in_turn([](const T* in, T* out) {  // gelu_tanh_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = times(v0, v0);
    const auto v3 = T(0.07135481627260024);
    const auto v4 = T(1.5957691216057306);
    const auto v5 = fma(v2, v3, v4);
    const auto v6 = times(v0, v5);
    const auto v7 = T(1.0);
    const auto v8 = -(v6);
    const auto v9 = exp(v8);
    const auto v10 = plus(v7, v9);
    const auto v11 = divide(v7, v10);
    const auto v12 = T(0.2140644488178007);
    const auto v13 = fma(v2, v12, v4);
    const auto v14 = times(v0, v13);
    const auto v15 = minus(v7, v11);
    const auto v16 = times(v11, v15);
    const auto v17 = T(0.0);
    const auto v18 = v16 == v17;
    const auto v19 = fma(v16, v14, v11);
    const auto v20 = v18 ? v11 : v19;
    const auto v21 = times(v1, v20);
    out[0] = v21;
  });
  if (code == 44) return operands.in_turn([](const T* in, T* out) {  // swish
    const auto v0 = in[0];
    const auto v1 = T(1.0);
    const auto v2 = -(v0);
    const auto v3 = exp(v2);
    const auto v4 = plus(v1, v3);
    const auto v5 = divide(v1, v4);
    const auto v6 = T(0.0);
    const auto v7 = v5 == v6;
    const auto v8 = T(-0.0);
    const auto v9 = times(v0, v5);
    const auto v10 = v7 ? v8 : v9;
    out[0] = v10;
  });
  if (code == 45) return operands.in_turn([](const T* in, T* out) {  // swish_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(1.0);
    const auto v3 = -(v0);
    const auto v4 = exp(v3);
    const auto v5 = plus(v2, v4);
    const auto v6 = divide(v2, v5);
    const auto v7 = minus(v2, v6);
    const auto v8 = times(v6, v7);
    const auto v9 = T(0.0);
    const auto v10 = v8 == v9;
    const auto v11 = fma(v8, v0, v6);
    const auto v12 = v10 ? v6 : v11;
    const auto v13 = times(v1, v12);
    out[0] = v13;
  });
  if (code == 46) return operands.unrolled([](const T* in, T* out) {  // rsqrt
    const auto v0 = in[0];
    const auto v1 = T(1.0);
    const auto v2 = sqrt(v0);
    const auto v3 = divide(v1, v2);
    out[0] = v3;
  });
  if (code == 47) return operands.unrolled([](const T* in, T* out) {  // rsqrt_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(-0.5);
    const auto v3 = times(v1, v2);
    const auto v4 = times(v3, v0);
    const auto v5 = times(v4, v0);
    const auto v6 = times(v5, v0);
    out[0] = v6;
  });
  if (code == 48) return operands.in_turn([](const T* in, T* out) {  // expm1
    const auto v0 = in[0];
    const auto v1 = expm1(v0);
    out[0] = v1;
  });
  if (code == 49) return operands.unrolled([](const T* in, T* out) {  // expm1_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(1.0);
    const auto v3 = plus(v0, v2);
    const auto v4 = times(v1, v3);
    out[0] = v4;
  });
  if (code == 50) return operands.in_turn([](const T* in, T* out) {  // log1p
    const auto v0 = in[0];
    const auto v1 = T(0.0);
    const auto v2 = T(1.0);
    const auto v3 = plus(v2, v0);
    const auto v4 = minus(v3, v2);
    const auto v5 = minus(v0, v4);
    const auto v6 = divide(v5, v3);
    const auto v7 = log(v3);
    const auto v8 = v6 == v6;
    const auto v9 = v8 ? v6 : v1;
    const auto v10 = plus(v7, v9);
    const auto v11 = v0 == v1;
    const auto v12 = v11 ? v0 : v10;
    out[0] = v12;
  });
  if (code == 51) return operands.unrolled([](const T* in, T* out) {  // log1p_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(1.0);
    const auto v3 = plus(v0, v2);
    const auto v4 = divide(v1, v3);
    out[0] = v4;
  });
  if (code == 52) return operands.in_turn([](const T* in, T* out) {  // softplus
    const auto v0 = in[0];
    const auto v1 = exp(v0);
    const auto v2 = T(0.0);
    const auto v3 = T(1.0);
    const auto v4 = plus(v3, v1);
    const auto v5 = minus(v4, v3);
    const auto v6 = minus(v1, v5);
    const auto v7 = divide(v6, v4);
    const auto v8 = log(v4);
    const auto v9 = v7 == v7;
    const auto v10 = v9 ? v7 : v2;
    const auto v11 = plus(v8, v10);
    const auto v12 = v1 == v2;
    const auto v13 = v12 ? v1 : v11;
    const auto v14 = T(20.0);
    const auto v15 = v14 < v0;
    const auto v16 = v15 ? v0 : v13;
    out[0] = v16;
  });
  if (code == 53) return operands.in_turn([](const T* in, T* out) {  // softplus_grad
    const auto v0 = in[0];
    const auto v1 = in[1];
    const auto v2 = T(1.0);
    const auto v3 = -(v0);
    const auto v4 = exp(v3);
    const auto v5 = plus(v2, v4);
    const auto v6 = divide(v2, v5);
    const auto v7 = times(v1, v6);
    const auto v8 = T(20.0);
    const auto v9 = v8 < v0;
    const auto v10 = v9 ? v1 : v7;
    out[0] = v10;
  });
}

template <class T> __device__ void adam_formula(const T* constants, const T* in, T* out) {
    const auto v0 = constants[0];
    const auto v1 = constants[1];
    const auto v2 = constants[2];
    const auto v3 = constants[3];
    const auto v4 = constants[4];
    const auto v5 = constants[5];
    const auto v6 = constants[6];
    const auto v7 = constants[7];
    const auto v8 = constants[8];
    const auto v9 = constants[9];
    const auto v10 = in[0];
    const auto v11 = in[1];
    const auto v12 = in[2];
    const auto v13 = in[3];
    const auto v14 = T(0.0);
    const auto v15 = v2 == v14;
    const auto v16 = v15 ? v14 : v13;
    const auto v17 = fabs(v11);
    const auto v18 = v17 < v7;
    const auto v19 = v18 ? v14 : v11;
    const auto v20 = minus(v19, v12);
    const auto v21 = fma(v20, v1, v12);
    const auto v22 = fabs(v21);
    const auto v23 = v22 < v8;
    const auto v24 = v23 ? v14 : v21;
    const auto v25 = times(v19, v3);
    const auto v26 = times(v16, v2);
    const auto v27 = fma(v25, v19, v26);
    const auto v28 = v27 < v9;
    const auto v29 = v28 ? v14 : v27;
    const auto v30 = sqrt(v29);
    const auto v31 = fma(v30, v4, v5);
    const auto v32 = divide(v24, v31);
    const auto v33 = times(v10, v0);
    const auto v34 = fma(v32, v6, v33);
    const auto v35 = v6 == v14;
    const auto v36 = v35 ? v10 : v34;
    out[0] = v36;
    out[1] = v24;
    out[2] = v29;
}

template <class T> __device__ void sgd_formula(const T* constants, const T* in, T* out) {
    const auto v0 = constants[0];
    const auto v1 = constants[1];
    const auto v2 = constants[2];
    const auto v3 = constants[3];
    const auto v4 = in[0];
    const auto v5 = in[1];
    const auto v6 = T(0.0);
    const auto v7 = times(v4, v6);
    const auto v8 = v7 == v6;
    const auto v9 = fma(v4, v2, v5);
    const auto v10 = v8 ? v9 : v5;
    const auto v11 = fma(v10, v0, v4);
    const auto v12 = v0 == v6;
    const auto v13 = v12 ? v4 : v11;
    out[0] = v13;
    out[1] = v10;
}

template <class T> __device__ void momentum_formula(const T* constants, const T* in, T* out) {
    const auto v0 = in[2];
    const auto v1 = constants[0];
    const auto v2 = constants[1];
    const auto v3 = constants[2];
    const auto v4 = constants[3];
    const auto v5 = in[0];
    const auto v6 = in[1];
    const auto v7 = T(0.0);
    const auto v8 = times(v5, v7);
    const auto v9 = v8 == v7;
    const auto v10 = fma(v5, v3, v6);
    const auto v11 = v9 ? v10 : v6;
    const auto v12 = fma(v0, v2, v11);
    const auto v13 = fabs(v12);
    const auto v14 = v13 < v4;
    const auto v15 = v14 ? v7 : v12;
    const auto v16 = fma(v15, v1, v5);
    const auto v17 = v1 == v7;
    const auto v18 = v17 ? v5 : v16;
    out[0] = v18;
    out[1] = v15;
}
