//! Builds the NoCloud ISO that a guest boots from.
