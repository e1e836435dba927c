//! The `capve` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    capve::commands::main()
}
