//! A thread's named workspaces.

use std::cell::RefCell;

use crate::{Config, Error, ErrorKind, Result, Workspace};

thread_local! {
    static NAMED: RefCell<Vec<Workspace>> = const { RefCell::new(Vec::new()) };
}

/// Uses the list, unless the thread's exit has freed it. `body` must not drop a workspace, whose
/// source could come back here.
fn with_list<R>(body: impl FnOnce(&mut Vec<Workspace>) -> R) -> Option<R> {
    NAMED.try_with(|named| body(&mut named.borrow_mut())).ok()
}

fn position(list: &[Workspace], id: &str) -> Option<usize> {
    list.iter().position(|workspace| workspace.id() == Some(id))
}

impl Workspace {
    /// Gets or makes this thread's workspace of that name, which lives until it is
    /// [destroyed](Self::destroy) or the thread exits.
    ///
    /// The same name with another config is an error.
    ///
    /// ```
    /// # use ndspace_arena::*;
    /// for _ in 0..3 {
    ///     let _scope = Workspace::named("decode", &Config::learning())?.enter();
    /// }
    /// assert_eq!(Workspace::find("decode").unwrap().stats().cycles, 3);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn named(id: &str, config: &Config) -> Result<Self> {
        let workspace = match Self::find(id) {
            Some(workspace) => workspace,
            None => Self::with_id(Some(id), config)?.register(id)?,
        };
        if workspace.config() != config {
            let message = format!(
                "workspace {id:?} exists on this thread with {:?}, not {config:?}; pass the same \
                 config, use another name, or call Workspace::destroy first",
                workspace.config()
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(workspace)
    }

    /// This thread's workspace of that name, if there is one.
    pub fn find(id: &str) -> Option<Self> {
        with_list(|list| Some(list[position(list, id)?].clone()))?
    }

    /// This thread's named workspaces, oldest first.
    pub fn list() -> Vec<Self> {
        with_list(|list| list.clone()).unwrap_or_default()
    }

    /// Frees the name on this thread, and says whether it was in use.
    ///
    /// The memory is freed with the last handle, guard and lease, so an open workspace is safe to
    /// destroy.
    pub fn destroy(id: &str) -> bool {
        let removed = with_list(|list| Some(list.remove(position(list, id)?)));
        removed.flatten().is_some()
    }

    /// [Destroys](Self::destroy) all of this thread's named workspaces.
    pub fn destroy_all() {
        drop(with_list(std::mem::take));
    }

    /// Looks again first, since the block's source ran and may have taken the name.
    fn register(self, id: &str) -> Result<Self> {
        let registered = Self::find(id).or_else(|| {
            with_list(|list| list.push(self.clone()))?;
            Some(self)
        });
        registered.ok_or_else(|| {
            let message = format!(
                "workspace {id:?} cannot be had by name while its thread exits; use Workspace::new"
            );
            Error::new(ErrorKind::Config, message)
        })
    }
}
