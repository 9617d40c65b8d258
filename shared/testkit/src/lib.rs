//! Scripted upstreams and real servers for tests.
