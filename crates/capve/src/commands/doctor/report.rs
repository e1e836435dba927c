//! What the doctor found, and how it is printed.

use std::collections::HashSet;
use std::fmt::{self, Write};

use capve_plan::{Problem, Reason};
use serde::Serialize;

/// Columns grow no wider, so that one long cell does not shift all the other rows.
const MAX_COLUMN: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// capve works, but perhaps not as the user means; or something could not be checked.
    Warning,
    Problem,
}

/// The parts of a report, in the order in which they are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Manifest,
    Credentials,
    Tls,
    Version,
    Quorum,
    Privileges,
    Hosts,
    Storage,
    Image,
    Template,
    Addresses,
    Placement,
    Takeover,
    Smoke,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    pub level: Level,
    pub check: Check,
    pub subject: String,
    pub message: String,
    /// What to do, where the message does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// The reason of the condition in which the controller would report this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    /// The site that it is about, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

/// Where one machine would go.
#[derive(Clone, Debug, Serialize)]
pub struct PlacedMachine {
    pub machine: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    pub host: String,
    pub template: String,
    pub route: &'static str,
}

#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub machines: Vec<PlacedMachine>,
}

impl Check {
    pub fn ok(self, subject: impl ToString, message: impl ToString) -> Finding {
        Finding {
            level: Level::Ok,
            check: self,
            subject: subject.to_string(),
            message: message.to_string(),
            fix: None,
            reason: None,
            site: None,
            place: None,
        }
    }

    pub fn warning(self, subject: impl ToString, message: impl ToString) -> Finding {
        self.ok(subject, message).level(Level::Warning)
    }

    pub fn problem(self, subject: impl ToString, message: impl ToString) -> Finding {
        self.ok(subject, message).level(Level::Problem)
    }

    /// A problem in the controller's own words.
    pub fn of(self, subject: impl ToString, problem: &Problem) -> Finding {
        self.problem(subject, &problem.message)
            .reason(problem.reason)
    }
}

impl Finding {
    pub fn fix(self, fix: impl ToString) -> Self {
        let fix = Some(fix.to_string());
        Self { fix, ..self }
    }

    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    pub fn reason(self, reason: Reason) -> Self {
        let reason = Some(reason.as_str());
        Self { reason, ..self }
    }

    pub fn warning_if(mut self, is_harmless: bool) -> Self {
        if is_harmless {
            self.level = Level::Warning;
        }
        self
    }

    pub fn at(self, place: Option<Place>) -> Self {
        Self { place, ..self }
    }

    fn cells(&self) -> [String; 3] {
        let subject = match &self.place {
            Some(Place { file, line }) => format!("{file}:{line}"),
            None => self.subject.clone(),
        };
        let (level, check) = (format!("{:?}", self.level), format!("{:?}", self.check));
        [
            level.to_lowercase(),
            check.to_lowercase(),
            printable(&subject),
        ]
    }
}

impl Report {
    pub fn add(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Takes in the report on one site, which has a `label` if there are several.
    pub fn append(&mut self, other: Self, label: Option<&str>) {
        let site = || label.map(String::from);
        (self.findings).extend(
            other
                .findings
                .into_iter()
                .map(|it| Finding { site: site(), ..it }),
        );
        (self.machines).extend(
            other
                .machines
                .into_iter()
                .map(|it| PlacedMachine { site: site(), ..it }),
        );
    }

    pub fn count(&self, level: Level) -> usize {
        let findings = self.findings.iter();
        findings.filter(|finding| finding.level == level).count()
    }

    pub fn is_sound(&self) -> bool {
        self.count(Level::Problem) == 0
    }

    /// Also drops repeats, which arise where groups of machines share a template or a cluster.
    pub fn sort(&mut self) {
        let mut listed = HashSet::new();
        self.findings
            .retain(|finding| listed.insert(finding.clone()));
        self.findings.sort_by_key(|finding| {
            let place = finding.place.as_ref();
            let place = place.filter(|_| finding.check == Check::Manifest);
            (finding.check, place.map(|at| (at.file.clone(), at.line)))
        });
    }

    pub fn table(&self, colour: bool) -> Result<String, fmt::Error> {
        let mut out = String::new();
        let rows: Vec<_> = self.findings.iter().map(Finding::cells).collect();
        let [level_width, check_width, subject_width] = widths(&rows);
        for (finding, [level, check, subject]) in self.findings.iter().zip(&rows) {
            let (on, off) = match (colour, finding.level) {
                (false, _) => ("", ""),
                (true, Level::Ok) => ("\x1b[32m", "\x1b[0m"),
                (true, Level::Warning) => ("\x1b[33m", "\x1b[0m"),
                (true, Level::Problem) => ("\x1b[1;31m", "\x1b[0m"),
            };
            let message = printable(&on_site(&finding.site, &finding.message));
            writeln!(
                out,
                "{on}{level:level_width$}{off}  {check:check_width$}  {subject:subject_width$}  {message}"
            )?;
            if let Some(fix) = &finding.fix {
                let indent = level_width + check_width + subject_width + 6;
                writeln!(out, "{:indent$}fix: {}", "", printable(fix))?;
            }
        }
        if !self.machines.is_empty() {
            let mut rows = vec![["MACHINE", "HOST", "TEMPLATE", "ROUTE"].map(String::from)];
            for row in &self.machines {
                let host = on_site(&row.site, &row.host);
                rows.push([&row.machine, &host, &row.template, row.route].map(printable));
            }
            let [a, b, c, _] = widths(&rows);
            writeln!(out)?;
            for [machine, host, template, route] in &rows {
                writeln!(out, "{machine:a$}  {host:b$}  {template:c$}  {route}")?;
            }
        }
        let problems = counted(self.count(Level::Problem), "problem");
        let warnings = counted(self.count(Level::Warning), "warning");
        writeln!(out, "\n{problems}, {warnings}")?;
        Ok(out)
    }
}

fn on_site(site: &Option<String>, text: &str) -> String {
    site.as_ref()
        .map_or_else(|| text.into(), |site| format!("[{site}] {text}"))
}

fn widths<const N: usize>(rows: &[[String; N]]) -> [usize; N] {
    let mut widths = [0; N];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, MAX_COLUMN);
        }
    }
    widths
}

/// Keeps escape codes and line breaks in a manifest or a reply from reaching the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(", ")
    }
}

pub fn spare_note(surges: bool) -> &'static str {
    match surges {
        true => ", and one more for a rolling update",
        false => "",
    }
}

/// One word of a shell command.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./@,:".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_aligned_and_only_the_doctor_colours_it() {
        let mut report = Report::default();
        report.add(Check::Hosts.ok("pve1", "online"));
        report.add(Check::Tls.problem("a\x1b[2J", "bad\nthing").fix("mend it"));
        report.sort();
        let plain = "\
problem  tls    a [2J  bad thing
                       fix: mend it
ok       hosts  pve1   online

1 problem, 0 warnings
";
        assert_eq!(report.table(false).unwrap(), plain);
        let coloured = report.table(true).unwrap();
        assert!(coloured.contains("\x1b[32mok     \x1b[0m  hosts"));
    }

    #[test]
    fn a_shell_takes_a_quoted_word_as_it_is() {
        assert_eq!(quoted("/pool/k8s"), "/pool/k8s");
        assert_eq!(quoted("o'b@pve!$x"), r"'o'\''b@pve!$x'");
    }
}
