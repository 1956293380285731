//! Passing a closed workspace from one thread to another, for a pool.

use std::cell::Cell;
use std::mem;
use std::rc::Rc;

use super::Arena;
use crate::attachments::Attachments;
use crate::pool::state::PoolShare;
use crate::{Config, Recording, Result, Workspace, thread};

thread_local! {
    /// Attachments belong to a thread, so those of pooled workspaces stay here between scopes.
    static ATTACHMENTS: Cell<Attachments> = Cell::default();
}

/// The only handle to a scoped workspace without a budget, which belongs to no thread for now.
pub(crate) struct MovableWorkspace(Rc<Arena>);

// SAFETY: each guard, and each link in a thread's list of open cycles, is a handle too. So with the
// only handle no cycle is open, and no buffer, record, span, recorder or saved value is left: all
// that the arena still points to is memory of its own. Its attachments, which need not be `Send`,
// have been taken out.
unsafe impl Send for MovableWorkspace {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for MovableWorkspace {}

/// A finished recording moves with its workspace.
const _: fn(Recording) -> Box<dyn Send> = |recording| Box::new(recording);

impl MovableWorkspace {
    pub(crate) fn for_pool(config: &Config) -> Result<Self> {
        let arena = Arena::new(Some("pool"), config)?;
        arena.blocks.counters.mark_pooled();
        Ok(Self(Rc::new(arena)))
    }

    /// Makes it this thread's.
    pub(crate) fn attach(mut self) -> Workspace {
        let arena = self.arena();
        arena.owner = thread::id();
        arena.attachments = ATTACHMENTS.try_with(Cell::take).unwrap_or_default();
        Workspace(self.0)
    }

    /// Undoes [`attach`](Self::attach), unless the workspace has another handle.
    pub(crate) fn detach(mut workspace: Workspace) -> Result<Self, Workspace> {
        let Some(arena) = Rc::get_mut(&mut workspace.0) else {
            return Err(workspace);
        };
        let attachments = mem::take(&mut arena.attachments);
        let _ = ATTACHMENTS.try_with(|kept| kept.set(attachments));
        Ok(Self(workspace.0))
    }

    /// Forgets what its user did, and says whether the next one can have all of it.
    pub(crate) fn reset(&mut self) -> bool {
        let arena = self.arena();
        arena.recording.take();
        arena.is_recording.set(false);
        arena.reset_peaks();
        !arena.is_frozen() && arena.stats().live_bytes == 0
    }

    /// Drops the workspace, and `share` once all of its memory has been freed.
    pub(crate) fn keep_until_freed(self, share: PoolShare) {
        self.0.keep_until_freed(share);
    }

    fn arena(&mut self) -> &mut Arena {
        Rc::get_mut(&mut self.0).expect("it is the only handle")
    }
}

impl Arena {
    pub(crate) fn is_pooled(&self) -> bool {
        self.blocks.counters.is_pooled()
    }

    /// Drops `share` once the workspace and all of its memory are gone.
    pub(crate) fn keep_until_freed(&self, share: PoolShare) {
        self.blocks.counters.keep(share);
    }
}
