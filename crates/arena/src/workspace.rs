//! The handles that users hold.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use crate::arena::Arena;
use crate::{Config, Error, ErrorKind, Result, Stats, events};

thread_local! {
    static NAMED: RefCell<Vec<Workspace>> = const { RefCell::new(Vec::new()) };
}

/// Memory that is taken once and reused on every cycle. It belongs to the thread that made it.
///
/// A clone is another handle to the same workspace.
#[derive(Clone)]
pub struct Workspace(Rc<Arena>);

impl Workspace {
    /// Makes an unnamed workspace, which lives as long as its handles and guards.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self(Rc::new(Arena::new(None, config)?)))
    }

    /// Gets or makes this thread's workspace of that name, which lives until the thread exits.
    ///
    /// The same name with another config is an error.
    pub fn named(id: &str, config: &Config) -> Result<Self> {
        let workspace = match Self::find(id)? {
            Some(workspace) => workspace,
            None => Self(Rc::new(Arena::new(Some(id), config)?)).register(id)?,
        };
        if workspace.0.config != *config {
            let message = format!(
                "workspace {id:?} exists on this thread with {:?}, not {config:?}; pass the same \
                 config or use another name",
                workspace.0.config
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(workspace)
    }

    fn find(id: &str) -> Result<Option<Self>> {
        let has_id = |workspace: &&Self| workspace.id() == Some(id);
        let found = NAMED.try_with(|named| named.borrow().iter().find(has_id).cloned());
        found.map_err(|_| {
            let message = format!(
                "workspace {id:?} cannot be had by name while its thread exits; use Workspace::new"
            );
            Error::new(ErrorKind::Config, message)
        })
    }

    /// Looks again first, since the block's source ran and may have taken the name.
    fn register(self, id: &str) -> Result<Self> {
        Ok(Self::find(id)?.unwrap_or_else(|| {
            NAMED.with_borrow_mut(|named| named.push(self.clone()));
            self
        }))
    }

    /// Opens a scope. It begins a cycle, or joins the one that is open.
    pub fn enter(&self) -> Scope {
        let begun = self.0.open();
        let scope = Scope(Guard(self.clone()));
        if let Some(cycle) = begun {
            self.0.span.set(events::cycle(&self.0, cycle));
        }
        scope
    }

    /// Runs `body` in a scope.
    pub fn scoped<R>(&self, body: impl FnOnce(&Scope) -> Result<R>) -> Result<R> {
        body(&self.enter())
    }

    /// The name, unless the workspace is unnamed.
    pub fn id(&self) -> Option<&str> {
        self.0.id()
    }

    /// The counters as they stand now.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace")
            .field("id", &self.id())
            .field("stats", &self.stats())
            .finish()
    }
}

/// A guard that keeps a cycle open and its workspace alive. Arrays made in it borrow it.
///
/// Guards may close in any order. The cycle ends when its last guard drops, by a panic too.
#[must_use = "the scope closes when its guard is dropped"]
pub struct Scope(Guard);

/// A field of its own, so that the cycle ends even if a subscriber panics in `Scope::drop`.
struct Guard(Workspace);

impl Scope {
    /// The workspace that this scope holds open.
    #[inline]
    pub fn workspace(&self) -> &Workspace {
        &self.0.0
    }

    #[inline]
    pub(crate) fn arena(&self) -> &Arena {
        &self.workspace().0
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // The span ends while the cycle is still open. A subscriber that enters the workspace
        // then joins this cycle, instead of beginning one span after another.
        if self.arena().guards.get() == 1 {
            drop(self.arena().span.take());
        }
    }
}

impl Drop for Guard {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: `enter` called `open` for this guard, and what is being dropped is not borrowed.
        unsafe { self.0.0.close() }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(self.workspace()).finish()
    }
}
