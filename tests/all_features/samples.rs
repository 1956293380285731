//! Compiles and runs the samples in the README and in `docs/`.
#![cfg(doctest)]

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../docs/budget.md")]
struct Budget;

#[doc = include_str!("../../docs/devices.md")]
struct Devices;

#[doc = include_str!("../../docs/files.md")]
struct Files;

#[doc = include_str!("../../docs/fuse.md")]
struct Fuse;

#[doc = include_str!("../../docs/training.md")]
struct Training;

#[doc = include_str!("../../docs/finetuning.md")]
struct Finetuning;

#[doc = include_str!("../../docs/ops.md")]
struct Ops;

#[doc = include_str!("../../docs/workspaces.md")]
struct Workspaces;

#[doc = include_str!("../../docs/memory.md")]
struct Memory;

#[doc = include_str!("../../docs/threads.md")]
struct Threads;

#[doc = include_str!("../../docs/nd4j.md")]
struct Nd4j;

#[doc = include_str!("../../docs/packing.md")]
struct Packing;

#[doc = include_str!("../../docs/routing.md")]
struct Routing;

#[doc = include_str!("../../docs/scaling.md")]
struct Scaling;

#[doc = include_str!("../../docs/servers.md")]
struct Servers;

#[doc = include_str!("../../docs/scopes.md")]
struct Scopes;

#[doc = include_str!("../../docs/compiler-errors.md")]
struct CompilerErrors;

#[doc = include_str!("../../docs/numpy-pytorch.md")]
struct NumpyPytorch;

#[doc = include_str!("../../docs/realtime.md")]
struct RealTime;

#[doc = include_str!("../../docs/arena.md")]
struct Arena;
