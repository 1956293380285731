//! The record of one cycle, and the memory report that is made from it.
#![forbid(unsafe_code)]

#[cfg(feature = "reports")]
mod advice;
#[cfg(feature = "reports")]
mod chart;
#[cfg(feature = "reports")]
mod curve_chart;
#[cfg(feature = "reports")]
mod escape;
mod footprint;
mod groups;
#[cfg(feature = "reports")]
mod html;
mod layers;
mod recorder;
#[cfg(feature = "reports")]
mod render;
#[cfg(feature = "reports")]
mod svg;
mod tradeoff;

use std::fmt;
use std::panic::Location;

pub use self::footprint::{Footprint, describe};
pub use self::groups::ArrayGroup;
pub(crate) use self::layers::Layers;
pub use self::layers::{Label, LayerHint};
pub(crate) use self::recorder::{MOST_EVENTS, Recorder};
pub use self::tradeoff::Tradeoff;
use crate::Stats;
use crate::config::WorkspaceKind;
use crate::eviction::trace::Trace;

/// Every buffer of one cycle: where it lay, when, and which line made it.
///
/// An array that a built-in layer makes has the line that called the layer, and a gradient has the
/// line of `backward`. An array that is dropped on another thread ends when its workspace next looks.
///
/// An allocation in a [route](crate::Workspace::route) has its bytes for a shape, and the line of
/// `route`. One that an earlier cycle made and this one freed is drawn as *carried over*.
///
/// ```
/// # use ndspace_arena::{Config, Workspace};
/// let workspace = Workspace::named("step", &Config::strict(1 << 20))?;
/// workspace.record();
/// drop(workspace.enter().scratch(1000, 0.0f32)?);
/// let page = workspace.take_recording()?.to_html();
/// assert!(page.contains("Config::strict(4032)"));
/// # Ok::<(), ndspace_arena::Error>(())
/// ```
#[derive(Clone)]
pub struct Recording {
    workspace: RecordedWorkspace,
    /// As the cycle ended, before the block was resized.
    stats: Stats,
    sites: Vec<CallSite>,
    buffers: Vec<Placed>,
    fallbacks: Vec<Fallback>,
    /// The bytes alive after each event. Positions in it are the clock.
    live: Vec<usize>,
    /// The cycle went on after the record was full.
    is_cut: bool,
    /// It has allocations of `Workspace::route`.
    is_routed: bool,
    /// What the graph did with the buffers.
    trace: Trace,
    layers: Layers,
    /// What the process holds outside the workspace.
    beside: Footprint,
}

/// The workspace that was recorded.
#[derive(Clone)]
pub(crate) struct RecordedWorkspace {
    pub(crate) id: Option<String>,
    pub(crate) memory: String,
    pub(crate) is_host: bool,
    pub(crate) alignment: usize,
    pub(crate) kind: WorkspaceKind,
    pub(crate) is_planned: bool,
    pub(crate) is_on_a_device: bool,
    pub(crate) budget: Option<usize>,
}

/// What is known of a request.
#[derive(Clone, PartialEq, Eq, Hash)]
struct CallSite {
    op: &'static str,
    shape: Vec<usize>,
    bytes: usize,
    caller: &'static Location<'static>,
    label: Label,
    is_recomputed: bool,
}

#[derive(Clone, Copy)]
struct Placed {
    site: usize,
    born: usize,
    /// `None` if it outlived the record.
    freed: Option<usize>,
    /// How many events there had been when the last op to use it was done. `None` if none was seen.
    used_until: Option<usize>,
    offset: usize,
    /// Rounded up to the alignment.
    size: usize,
    is_spill: bool,
    /// An op made it while it ran again, to meet a budget.
    is_recomputed: bool,
    /// No other buffer has this while it lives.
    key: usize,
}

#[derive(Clone, Copy)]
struct Fallback {
    site: usize,
    time: usize,
}

impl Recording {
    fn name(&self) -> &str {
        self.workspace.id.as_deref().unwrap_or("unnamed workspace")
    }

    fn layer_of(&self, site: &CallSite) -> Option<&str> {
        self.layers.path(site.label)
    }

    /// The layer and the pass of a site, such as `layer blocks.3, backward`. It may be empty.
    fn origin_of(&self, site: &CallSite) -> String {
        let pass = match site.is_recomputed {
            true => Some("recomputed"),
            false => site.label.is_backward.then_some("backward"),
        };
        let layer = self.layer_of(site).map(|path| format!("layer {path}"));
        Vec::from_iter(layer.as_deref().into_iter().chain(pass)).join(", ")
    }

    /// The first moment with the most bytes alive, and those bytes.
    fn peak(&self) -> (usize, usize) {
        let moments = self.live.iter().copied().enumerate().rev();
        moments.max_by_key(|&(_, bytes)| bytes).unwrap_or((0, 0))
    }

    /// The sum of the allocations.
    fn sum(&self) -> usize {
        let sizes = self.buffers.iter().map(|buffer| buffer.size);
        sizes.fold(0, usize::saturating_add)
    }

    /// The first moment after the buffer's life.
    fn end_of(&self, buffer: &Placed) -> usize {
        buffer.freed.unwrap_or(self.live.len())
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording")
            .field("workspace", &self.workspace.id)
            .field("cycle", &self.stats.cycles)
            .field("buffers", &self.buffers.len())
            .finish_non_exhaustive()
    }
}
