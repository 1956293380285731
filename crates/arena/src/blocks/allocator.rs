//! Makes a workspace's blocks and spills, and counts them against its limit.
//!
//! | Memory | Comes from |
//! |---|---|
//! | A device's, or pinned | Its [`BlockSource`](crate::BlockSource) |
//! | The host's, under 128 KiB or in a small workspace | The global allocator |
//! | The host's, otherwise | A mapping of its own, which for a spill may be a cached one |

use std::sync::{Arc, Mutex, PoisonError};

use crate::blocks::block::{Block, Mapping};
use crate::blocks::cache::PageCache;
use crate::blocks::file::{FileMapping, MappedFile};
use crate::blocks::host;
use crate::blocks::pages::Pages;
use crate::debug::DebugModes;
use crate::registry::shared_counters::SharedCounters;
use crate::{Config, Memory, Result, Spill, out_of_memory};

/// From this size on, host memory is mapped. It is glibc's own first threshold.
const SMALLEST_MAPPING: usize = 128 << 10;
/// Without a limit, a workspace that holds no more than this stays on the heap. It cannot fragment
/// much, and if it is short-lived, new pages would cost it far more than its work.
const SMALL_WORKSPACE: usize = 4 << 20;

/// Only the owning thread allocates, but a ring's blocks may come back on any.
pub(crate) struct BlockAllocator {
    pub(crate) counters: Arc<SharedCounters>,
    /// The memory whose source supplies the blocks, or `None` for the heap and mappings.
    pub(super) source: Option<Memory>,
    limit: Option<usize>,
    /// The spills will be replaced by a block, so they should never take more than that will.
    will_grow: bool,
    /// A lock covers whole pages, so a locked block is a mapping whatever its size.
    pub(super) locks: bool,
    cache: Mutex<PageCache>,
}

impl BlockAllocator {
    pub(crate) fn new(id: Option<&str>, config: &Config, debug: DebugModes) -> Arc<Self> {
        let has_a_source = config.memory != Memory::host() || debug.spills_everything;
        Arc::new(Self {
            counters: SharedCounters::register(id, config),
            source: has_a_source.then_some(config.memory),
            limit: config.budget.or(config.limit),
            will_grow: config.spill == Spill::Reallocate && config.max_size.is_none(),
            locks: config.locks,
            cache: Mutex::default(),
        })
    }

    /// How many more bytes the limit allows. Cached pages give way, so they do not count.
    pub(crate) fn room(&self) -> usize {
        let limit = self.limit.unwrap_or(usize::MAX);
        limit.saturating_sub(self.counters.held())
    }

    /// A workspace's block. The caller has checked that there is [`room`](Self::room).
    pub(crate) fn block(
        self: &Arc<Self>,
        bytes: usize,
        file: Option<&MappedFile>,
    ) -> Result<Block> {
        self.clear_cache();
        match file {
            Some(file) => Block::mapped(self, Mapping::File(FileMapping::new(file, bytes)?), bytes),
            None if self.locks || self.maps(bytes) => {
                let pages = Pages::new(bytes).ok_or_else(out_of_memory::error)?;
                Block::mapped(self, Mapping::Pages(pages), bytes)
            }
            None => Block::allocated(self, bytes),
        }
    }

    /// A spill. The caller has checked that there is [`room`](Self::room).
    pub(crate) fn spill(self: &Arc<Self>, bytes: usize) -> Result<Block> {
        if !self.maps(bytes) {
            self.make_way_for(bytes);
            return Block::allocated(self, bytes);
        }
        let pages = self.with_cache(|cache| cache.take(bytes));
        let pages = pages.or_else(|| {
            self.make_way_for(bytes);
            Pages::for_writing(bytes).or_else(|| {
                self.clear_cache();
                Pages::for_writing(bytes)
            })
        });
        let pages = pages.ok_or_else(out_of_memory::error)?;
        Block::mapped(self, Mapping::SpillPages(pages), bytes)
    }

    /// The bytes that an unmapped block takes beyond its size.
    pub(crate) fn padding(&self) -> usize {
        self.source.map_or(host::PADDING, |_| 0)
    }

    fn maps(&self, bytes: usize) -> bool {
        let is_small = self.counters.held().saturating_add(bytes) <= SMALL_WORKSPACE;
        self.source.is_none() && bytes >= SMALLEST_MAPPING && (self.limit.is_some() || !is_small)
    }

    /// Frees the cached pages that must not stay beside `bytes` of new memory.
    fn make_way_for(&self, bytes: usize) {
        let cached = self.counters.cached();
        let mut kept = cached.min(self.room().saturating_sub(bytes));
        if self.will_grow && self.maps(bytes) {
            kept = kept.min(cached.saturating_sub(bytes));
        }
        if kept < cached {
            self.with_cache(|cache| cache.shrink_to(kept));
        }
    }

    #[inline]
    pub(crate) fn clear_cache(&self) {
        if self.counters.cached() > 0 {
            self.with_cache(|cache| cache.shrink_to(0));
        }
    }

    /// Stops caching, since the workspace is gone.
    pub(crate) fn close(&self) {
        self.with_cache(PageCache::close);
    }

    #[inline(never)]
    pub(super) fn with_cache<R>(&self, body: impl FnOnce(&mut PageCache) -> R) -> R {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let result = body(&mut cache);
        self.counters.set_cached(cache.bytes());
        result
    }
}
