//! The array type of ndspace.
