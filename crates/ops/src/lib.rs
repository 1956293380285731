//! Allocation-free CPU kernels for ndspace.
