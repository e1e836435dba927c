//! The stored record.

use capve_plan::image::ImageRecord;
use capve_plan::{Reason, Record};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json, to_value};

use crate::support::*;

/// Running clusters hold records like this one. Never edit it: add another for a new field.
const VERSION_1: &str = include_str!("record-v1.json");

fn sample() -> Value {
    serde_json::from_str(VERSION_1).unwrap()
}

fn image_sample() -> Value {
    let template = json!({"host": "pve1", "edition": "0a1b", "retired": true, "record": sample()});
    json!({"version": 1, "namespace": "team", "name": "node", "templates": [template]})
}

#[test]
fn a_version_1_image_record_opens_whole() {
    let record = ImageRecord::parse(&image_sample().to_string()).unwrap();
    assert_eq!(to_value(record).unwrap(), image_sample());
}

/// The JSON pointer of everything inside `value`.
fn pointers(value: &Value) -> Vec<String> {
    let inside: Vec<_> = match value {
        Value::Object(map) => map.iter().map(|(key, v)| (key.clone(), v)).collect(),
        Value::Array(list) => (0..).map(|n: u8| n.to_string()).zip(list).collect(),
        _ => Vec::new(),
    };
    let below = |(key, value)| {
        let all = pointers(value).into_iter().chain([String::new()]);
        all.map(move |rest| format!("/{key}{rest}"))
    };
    inside.into_iter().flat_map(below).collect()
}

#[test]
fn a_version_1_record_is_read_and_written_back_without_loss() {
    let record = Record::parse(VERSION_1).unwrap();
    assert_eq!((record.uuid, record.vmid), (UUID, Some(id(100))));
    assert_eq!(to_value(record).unwrap(), sample());
}

#[test]
fn only_the_identity_is_required_and_fields_of_later_releases_are_ignored() {
    let least =
        json!({"version": 1, "namespace": "default", "name": "a", "uuid": UUID, "later": 1});
    assert_eq!(Record::parse(&least.to_string()), Ok(record()));
}

#[test]
fn a_derived_uuid_makes_version_2_and_holds_for_no_other_object_or_version() {
    let record = Record::new("prod", "a", capve_plan::derived_uuid("prod", "a", UUID));
    let text = serde_json::to_string(&record).unwrap();
    assert!(text.contains(r#""version":2"#) && record.check_identity().is_ok());
    for (old, new) in [("prod", "staging"), ("\"a\"", "\"b\""), ("n\":2", "n\":1")] {
        let rewritten = Record::parse(&text.replace(old, new)).unwrap();
        assert_problem(
            rewritten.check_identity(),
            Reason::CopiedObject,
            "another object",
        );
    }
}

#[test]
fn a_later_version_is_refused_by_its_number() {
    let later = Record::parse(r#"{"version": 3, "uuid": []}"#);
    assert_problem(later, Reason::UnreadableRecord, "has version 3");
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        select(vec![
            json!(null),
            json!(true),
            json!([]),
            json!({}),
            json!(1e30)
        ]),
        any::<i64>().prop_map(Value::from),
        (0..200).prop_map(Value::from),
        "[a-z0-9:/.é-]{0,12}".prop_map(Value::from),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_record_is_refused_or_survives_a_round_trip(
        pointer in select(pointers(&sample())),
        value in any_value(),
    ) {
        let mut damaged = sample();
        *damaged.pointer_mut(&pointer).unwrap() = value;
        match Record::parse(&damaged.to_string()) {
            Ok(record) => {
                let written = serde_json::to_string(&record).unwrap();
                prop_assert_eq!(Record::parse(&written), Ok(record));
            }
            Err(problem) => prop_assert_eq!(problem.reason, Reason::UnreadableRecord),
        }
    }

    #[test]
    fn a_damaged_image_record_is_refused_or_survives_a_round_trip(
        pointer in select(pointers(&image_sample())),
        value in any_value(),
    ) {
        let mut damaged = image_sample();
        *damaged.pointer_mut(&pointer).unwrap() = value;
        if let Ok(record) = ImageRecord::parse(&damaged.to_string()) {
            let written = serde_json::to_string(&record).unwrap();
            prop_assert_eq!(ImageRecord::parse(&written), Ok(record));
        }
    }

    #[test]
    fn a_truncated_record_is_refused(end: Index) {
        let text = &VERSION_1[..end.index(VERSION_1.trim_end().len())];
        assert_problem(Record::parse(text), Reason::UnreadableRecord, "damaged");
    }
}
