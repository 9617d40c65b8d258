//! Shares a route's requests between upstreams by weight.

use std::sync::Arc;

use super::service::Upstream;
use crate::message::RequestContext;

/// The upstreams of a route, each with its weight. At least one weight is above zero.
pub(crate) struct Split(pub(crate) Vec<(Arc<Upstream>, u32)>);

impl Split {
    /// The position of the side that gets `request`. A sticky session stays on its side for as
    /// long as that has any weight.
    pub(crate) fn choose(&self, request: &RequestContext) -> usize {
        if self.0.len() == 1 {
            return 0;
        }
        let sticky = self
            .0
            .iter()
            .position(|(upstream, weight)| *weight > 0 && upstream.holds_session_of(request));
        sticky.unwrap_or_else(|| {
            let weights = self.0.iter().map(|(_, weight)| u64::from(*weight));
            let (drawn, mut passed) = (fastrand::u64(..weights.clone().sum::<u64>()), 0);
            weights.take_while(|weight| (passed += weight, passed <= drawn).1).count()
        })
    }
}
