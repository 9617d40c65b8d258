//! An API gateway that routes to services and composes their answers.
