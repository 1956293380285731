//! Scoped workspace memory for array compute.
