//! Renders the Go templates in a ClusterClass's patches.
//!
//! Of Sprig's functions there are only the common few. What could make a short template run long or
//! grow without bound is left out, so such a class is reported as not checked.

use anyhow::{Result, ensure};
use gotmpl::{Template, TemplateError, Value as Go};
use serde_json::{Value, json};
use serde_saphyr::DuplicateKeyPolicy;

const NAME: &str = "capve-patch";
const MAX_BYTES: usize = 256 << 10;
const MAX_ITERATIONS: u64 = 1000;

const UNBOUNDED: [&str; 6] = ["html", "js", "print", "printf", "println", "urlquery"];

/// The YAML that `text` gives with these variables.
pub fn render(text: &str, variables: &Value) -> Result<Value> {
    let left_out = |template: Template, name: &'static str| {
        template.func(name, move |_| {
            Err(TemplateError::UndefinedFunction(name.into()))
        })
    };
    let template = (UNBOUNDED.into_iter().fold(Template::new(NAME), left_out))
        .max_range_iters(MAX_ITERATIONS)
        .func("toJson", |args| bounded(json(args.first()).to_string()))
        .func("quote", |args| match json(args.first()) {
            Value::Null => bounded(String::new()),
            Value::String(text) => bounded(json!(text).to_string()),
            other => bounded(json!(other.to_string()).to_string()),
        })
        .func("default", |args| {
            let given = args.get(1).filter(|value| value.is_truthy());
            Ok(given.or(args.first()).cloned().unwrap_or(Go::Nil))
        })
        .func("hasKey", |args| {
            let found = || args.first()?.field(args.get(1)?.as_str()?);
            Ok(Go::Bool(found().is_some()))
        })
        .parse(text)?;
    ensure!(
        template.templates().iter().all(|name| *name == NAME) && !text.contains(NAME),
        "it defines templates"
    );
    let mut buffer = vec![0; MAX_BYTES];
    let mut rest = buffer.as_mut_slice();
    template.execute(&mut rest, &gotmpl::to_value(variables)?)?;
    let length = MAX_BYTES - rest.len();
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    Ok(serde_saphyr::from_slice_with_options(
        &buffer[..length],
        options,
    )?)
}

fn bounded(text: String) -> gotmpl::Result<Go> {
    match text.len() {
        ..=MAX_BYTES => Ok(Go::String(text.into())),
        _ => Err(TemplateError::Exec("a value is too large".into())),
    }
}

fn json(value: Option<&Go>) -> Value {
    match value {
        Some(Go::Bool(value)) => json!(value),
        Some(Go::Int(value)) => json!(value),
        Some(Go::Uint(value)) => json!(value),
        Some(Go::Float(value)) => json!(value),
        Some(Go::String(value)) => json!(value),
        Some(Go::List(items)) => items.iter().map(Some).map(json).collect(),
        Some(Go::Map(fields)) => (fields.iter())
            .map(|(key, value)| (&**key, json(Some(value))))
            .collect(),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text_and_a_template_cannot_run_away() {
        let variables = json!({"name": "a\": [1]\nb: 'no", "empty": {}});
        let text = r#"{name: {{ quote .name }}, has: {{ hasKey . "empty" }}, size: {{ default 3 .size }}}"#;
        let wanted = json!({"name": variables["name"], "has": true, "size": 3});
        assert_eq!(render(text, &variables).unwrap(), wanted);
        for text in [
            "{{ range 100000000 }}x{{ end }}".to_owned(),
            r#"{{ define "a" }}{{ template "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#
                .into(),
            r#"{{ $a := "a" }}{{ range 99 }}{{ $a = printf "%s%s" $a $a }}{{ end }}"#.into(),
            r#"{{ $a := "a" }}{{ range 99 }}{{ $a = toJson $a }}{{ end }}"#.into(),
            format!("{{{{ range 999 }}}}{}{{{{ end }}}}", "x".repeat(999)),
            r#"{{ $a := "a" }}{{ range 99 }}{{ with print $a $a }}{{ $a = . }}{{ end }}{{ end }}"#
                .into(),
            "{{ unknown . }}".into(),
        ] {
            assert!(render(&text, &variables).is_err(), "{text:.60}");
        }
    }
}
