//! Boolean flags, as Go programs take them.

/// A boolean as Go's flags and people write it. Empty, as an unset template variable is, is false.
pub(crate) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "t" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "f" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// Makes a flag accept both `--flag` and `--flag=false`.
pub(crate) trait Switch {
    fn switch(self, default: bool) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self, default: bool) -> Self {
        self.action(clap::ArgAction::Set)
            .value_parser(boolean)
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
            .required(false)
    }
}
