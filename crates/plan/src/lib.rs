//! Every decision of capve, without I/O.
