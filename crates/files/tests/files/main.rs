//! The file formats, through their public API.

mod arrays;
mod bad_input;
mod csv;
mod limits;
mod mutations;
mod readers;
mod saving;
mod support;
