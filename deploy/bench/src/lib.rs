//! Benchmarks and the fault drill.
