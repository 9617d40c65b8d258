//! Outgoing HTTP calls: pooling, replicas and what counts as a failure.
