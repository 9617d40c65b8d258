//! A load and batch runner.
