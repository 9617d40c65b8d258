//! How the gateway's memory budget is shared out.

use transport::{MemoryBudget, SocketMemory};

/// The parts overlap, so that one kind of load can use most of the budget but never all of it.
#[derive(Clone)]
pub(crate) struct Memory {
    pub(crate) total: MemoryBudget,
    /// Client connections leave room for the requests that they make.
    pub(crate) clients: SocketMemory,
    pub(crate) upstreams: SocketMemory,
    /// Request bodies that are held for a retry, cache fills, composed parts and compression.
    pub(crate) buffers: MemoryBudget,
}

impl Memory {
    pub(crate) fn new(bytes: u64) -> Self {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        let total = MemoryBudget::new(bytes);
        let optional = total.part(bytes / 6);
        Self {
            clients: SocketMemory {
                required: total.part(bytes / 5 * 4),
                optional: optional.clone(),
            },
            upstreams: SocketMemory { required: total.clone(), optional },
            buffers: total.part(bytes / 3),
            total,
        }
    }
}
