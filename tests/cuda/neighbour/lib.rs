pub use ndspace::Device;

// The version of the `nvcc` that `.ci/cuda` installs. A version feature in ndspace would replace it.
const _: () = assert!(cudarc::driver::sys::CUDA_VERSION == 12_090);
