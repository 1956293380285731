//! Every primitive that buffers cross threads with, in one place so that loom can replace them.

pub(crate) use crossbeam_utils::CachePadded;
pub(crate) use primitives::*;

#[cfg(not(ndspace_loom))]
mod primitives {
    pub(crate) use crossbeam_utils::sync::{Parker, Unparker};
    pub(crate) use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
    pub(crate) use std::sync::{Arc, Mutex, MutexGuard};

    macro_rules! per_thread {
        ($(static $name:ident: $type:ty = $value:expr;)*) => {
            thread_local!($(static $name: $type = const { $value };)*);
        };
    }
    pub(crate) use per_thread;
}

#[cfg(ndspace_loom)]
mod primitives {
    use loom::sync::Condvar;
    pub(crate) use loom::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
    pub(crate) use loom::sync::{Arc, Mutex, MutexGuard};
    pub(crate) use loom::thread_local as per_thread;

    /// A wake-up token, as crossbeam's. It never times out, so a lost wake-up is a deadlock.
    pub(crate) struct Parker(Unparker);

    #[derive(Clone)]
    pub(crate) struct Unparker(std::sync::Arc<(Mutex<bool>, Condvar)>);

    impl Parker {
        pub(crate) fn new() -> Self {
            Self(Unparker((Mutex::new(false), Condvar::new()).into()))
        }

        pub(crate) fn unparker(&self) -> &Unparker {
            &self.0
        }

        pub(crate) fn park_timeout(&self, _: std::time::Duration) {
            let (token, signal) = &*self.0.0;
            let mut token = token.lock().unwrap();
            while !std::mem::take(&mut *token) {
                token = signal.wait(token).unwrap();
            }
        }
    }

    impl Unparker {
        pub(crate) fn unpark(&self) {
            let (token, signal) = &*self.0;
            *token.lock().unwrap() = true;
            signal.notify_one();
        }
    }
}
