//! Tests of the guard, and of the program itself. `tests/suite/live.rs` runs the scenarios.

mod guard;
mod program;
