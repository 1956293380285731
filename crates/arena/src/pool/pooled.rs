//! A workspace on loan from a pool, and its scope.

use std::fmt;
use std::ops::Deref;

use super::state::PoolShare;
use crate::arena::MovableWorkspace;
use crate::{Config, Error, ErrorKind, Result, Scope, Spill, Workspace};

/// A workspace from a [`WorkspacePool`](crate::WorkspacePool), which goes back when this drops, by
/// a panic too.
///
/// Unlike a [`Workspace`], it is `Send`: a task can hold it across `.await`, or pass it to a worker
/// thread. What does not fit it is an error of kind [`WorkspaceFull`](ErrorKind::WorkspaceFull).
///
/// ```
/// # use ndspace_arena::*;
/// let mut workspace = WorkspacePool::new(1 << 20).acquire(4096)?;
/// let worker = std::thread::spawn(move || {
///     let scope = workspace.enter()?;
///     assert!(scope.scratch(4097, 0u8).is_err());
///     scope.scratch(4096, 0u8).map(|bytes| bytes.len())
/// });
/// assert_eq!(worker.join().unwrap()?, 4096);
/// # Ok::<(), Error>(())
/// ```
///
/// Its scope stays on the thread that opened it:
///
/// ```compile_fail,E0277
/// # use ndspace_arena::*;
/// let mut workspace = WorkspacePool::new(1 << 20).acquire(4096)?;
/// let scope = workspace.enter()?;
/// std::thread::scope(|threads| drop(threads.spawn(move || drop(scope))));
/// # Ok::<(), Error>(())
/// ```
#[must_use = "the workspace goes back to the pool when this is dropped"]
pub struct PooledWorkspace {
    capacity: usize,
    /// `None` while a scope has them, and once a handle to the workspace has outlived its scope.
    loan: Option<(MovableWorkspace, PoolShare)>,
}

impl PooledWorkspace {
    pub(super) fn new(share: PoolShare, idle: Option<MovableWorkspace>) -> Result<Self> {
        let capacity = share.bytes;
        // With a limit the block is mapped, so freeing it returns its pages at once.
        let config = || Config::strict(capacity).limit(capacity).spill(Spill::Fail);
        let workspace = idle.map_or_else(|| MovableWorkspace::for_pool(&config()), Ok)?;
        let loan = Some((workspace, share));
        Ok(Self { capacity, loan })
    }

    /// Its bytes: those asked for, rounded up to 64, and up to a quarter more if it is a reused one.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Opens a scope on this thread.
    ///
    /// # Errors
    ///
    /// If a clone of [`Scope::workspace`], or another of its scopes, outlived an earlier scope. That
    /// handle has taken the workspace over, and the pool gets the bytes back when it drops.
    pub fn enter(&mut self) -> Result<PooledScope<'_>> {
        let Some((workspace, share)) = self.loan.take() else {
            let message = "a handle to this pooled workspace outlived its scope, and has taken it \
                           over; drop clones of `Scope::workspace` first, or acquire another";
            return Err(Error::new(ErrorKind::Argument, message));
        };
        let entered = Entered {
            loan: Some((workspace.attach(), share)),
            owner: self,
        };
        let (workspace, _) = entered.loan.as_ref().expect("it was just set");
        Ok(PooledScope {
            scope: workspace.enter(),
            _entered: entered,
        })
    }

    /// Runs `body` in a scope, as [`Workspace::scoped`] does.
    pub fn scoped<R>(&mut self, body: impl FnOnce(&Scope) -> Result<R>) -> Result<R> {
        self.try_scoped(body)
    }

    /// As [`scoped`](Self::scoped), with an error type of your own.
    pub fn try_scoped<R, E: From<Error>>(
        &mut self,
        body: impl FnOnce(&Scope) -> Result<R, E>,
    ) -> Result<R, E> {
        body(&*self.enter()?)
    }
}

impl Drop for PooledWorkspace {
    fn drop(&mut self) {
        if let Some((mut workspace, share)) = self.loan.take() {
            match workspace.reset() {
                true => share.give_back(workspace),
                false => workspace.keep_until_freed(share),
            }
        }
    }
}

impl fmt::Debug for PooledWorkspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PooledWorkspace")
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}

/// The guard that [`PooledWorkspace::enter`] gives. It dereferences to a [`Scope`].
#[must_use = "the scope closes when its guard is dropped"]
pub struct PooledScope<'w> {
    /// It drops first.
    scope: Scope,
    _entered: Entered<'w>,
}

/// Hands the workspace back to its owner once the scope has closed, even if a subscriber panics.
struct Entered<'w> {
    loan: Option<(Workspace, PoolShare)>,
    owner: &'w mut PooledWorkspace,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if let Some((workspace, share)) = self.loan.take() {
            match MovableWorkspace::detach(workspace) {
                Ok(workspace) => self.owner.loan = Some((workspace, share)),
                Err(workspace) => workspace.0.keep_until_freed(share),
            }
        }
    }
}

impl Deref for PooledScope<'_> {
    type Target = Scope;

    #[inline]
    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl fmt::Debug for PooledScope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope.fmt(f)
    }
}
