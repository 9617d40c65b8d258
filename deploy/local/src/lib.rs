//! Runs the whole Breakwater stack without Docker.
