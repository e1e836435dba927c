//! What a stored machine may reserve, and for how long.
