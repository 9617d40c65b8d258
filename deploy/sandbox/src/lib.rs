//! Local stand-ins for the third-party APIs.
