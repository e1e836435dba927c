//! Black-box tests of capve.
