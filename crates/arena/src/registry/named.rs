//! A thread's named workspaces.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::{Config, Error, ErrorKind, Result, Workspace};

struct Names {
    /// Each workspace has the number of its registration.
    workspaces: BTreeMap<Box<str>, (u64, Workspace)>,
    registered: u64,
}

thread_local! {
    static NAMES: RefCell<Names> = const {
        RefCell::new(Names { workspaces: BTreeMap::new(), registered: 0 })
    };
}

/// Uses the names, unless the thread's exit has freed them. `body` must not drop a workspace,
/// whose source could come back here.
fn with_names<R>(body: impl FnOnce(&mut Names) -> R) -> Option<R> {
    NAMES.try_with(|names| body(&mut names.borrow_mut())).ok()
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
                "workspace {id:?} exists on this thread with another config; pass the same one, use \
                 another name, or call Workspace::destroy first. It has {:?}, not {config:?}",
                workspace.config()
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(workspace)
    }

    /// This thread's workspace of that name, if there is one.
    pub fn find(id: &str) -> Option<Self> {
        with_names(|names| Some(names.workspaces.get(id)?.1.clone()))?
    }

    /// This thread's named workspaces, oldest first.
    pub fn list() -> Vec<Self> {
        let all = with_names(|names| Vec::from_iter(names.workspaces.values().cloned()));
        let mut all = all.unwrap_or_default();
        all.sort_unstable_by_key(|&(number, _)| number);
        all.into_iter().map(|(_, workspace)| workspace).collect()
    }

    /// Frees the name on this thread, and says whether it was in use.
    ///
    /// The memory is freed with the last handle, guard and lease, so an open workspace is safe to
    /// destroy.
    pub fn destroy(id: &str) -> bool {
        let removed = with_names(|names| names.workspaces.remove(id));
        removed.flatten().is_some()
    }

    /// [Destroys](Self::destroy) all of this thread's named workspaces.
    pub fn destroy_all() {
        drop(with_names(|names| std::mem::take(&mut names.workspaces)));
    }

    /// Looks again first, since the block's source ran and may have taken the name.
    fn register(self, id: &str) -> Result<Self> {
        let registered = Self::find(id).or_else(|| {
            with_names(|names| {
                names.registered += 1;
                let entry = (names.registered, self.clone());
                names.workspaces.insert(id.into(), entry);
            })?;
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
