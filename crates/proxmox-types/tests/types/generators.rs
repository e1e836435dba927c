//! Seeded random text for property tests. The client's tests use it too.

use std::{
    cell::Cell,
    fmt::{Debug, Display},
    str::FromStr,
};

use proptest::{
    prelude::*,
    string::string_regex,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::parse;

pub const HOSTILE: &str = r"[a0,=;:/ \n\r\t%&#?.\-é\x00]{0,8}";

pub fn check<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(8006),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}

/// Text of the given shape, the same with hostile text put in somewhere, and anything at all.
pub fn around(shape: &str) -> impl Strategy<Value = String> + use<> {
    let shaped = || string_regex(shape).unwrap();
    let damaged = (shaped(), HOSTILE, any::<prop::sample::Index>()).prop_map(|(text, bad, at)| {
        let (start, end) = text.split_at(text.floor_char_boundary(at.index(text.len() + 1)));
        format!("{start}{bad}{end}")
    });
    prop_oneof![shaped(), damaged, any::<String>()]
}

pub fn round_trips<T: FromStr<Err: Debug> + Display + Debug + PartialEq>(shape: &str) {
    let accepted = Cell::new(0);
    check(around(shape), |text| {
        if let Ok(value) = text.parse::<T>() {
            accepted.set(accepted.get() + 1);
            assert_eq!(parse::<T>(&value.to_string()), value);
        }
    });
    assert!(accepted.get() > 100, "{shape} is rarely valid");
}
