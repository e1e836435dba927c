//! An object of a manifest, and where each of its fields was written.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::Bound;
use std::sync::Arc;

use capve_plan::Problem;

use super::lines::Lines;
use crate::commands::doctor::report::{Check, Finding, Place};

pub(super) const SPEC: &str = "spec";
const TEMPLATE_SPEC: &str = "spec.template.spec";

#[derive(Clone, Default)]
pub struct Object<T> {
    pub spec: T,
    pub origin: Origin,
}

/// Which object something is, and where it was written.
#[derive(Clone, Default)]
pub struct Origin {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub labels: Option<BTreeMap<String, String>>,
    pub(super) file: Option<String>,
    /// The title of the Cluster whose topology the object is made of.
    pub(super) made_of: Option<String>,
    pub(super) lines: Arc<Lines>,
    /// The fields that were written wrongly, and so are absent.
    pub(super) dropped: Arc<BTreeSet<String>>,
    /// The size of the spec as JSON.
    pub(super) bytes: usize,
}

impl Origin {
    /// For an object that comes from the command line.
    pub fn without_file(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    /// Names what was written, so that a variable's fault is one finding for all that it reaches.
    pub fn title(&self) -> String {
        (self.made_of.clone()).unwrap_or_else(|| format!("{} {}", self.kind, self.name))
    }

    /// `field` begins with `spec`, which in a template means the spec within.
    pub fn place(&self, field: &str) -> Option<Place> {
        place(self.file.as_deref()?, self.lines.of(&self.path(field)))
    }

    /// Whether `field`, or something in it, was written wrongly. That has been reported, so callers
    /// leave out the faults that only follow from its absence.
    pub fn has_dropped(&self, field: &str) -> bool {
        self.has_dropped_at(&self.path(field))
    }

    /// Places a problem at the field that its message begins with, or else at `field`.
    pub fn finding(&self, check: Check, problem: &Problem, field: &str) -> Finding {
        let named = problem.message.split(':').next();
        let field = named
            .filter(|named| named.starts_with("spec."))
            .unwrap_or(field);
        check.of(self.title(), problem).at(self.place(field))
    }

    /// Says that `field` passed a check.
    pub fn ok(&self, check: Check, field: &str, message: String) -> Finding {
        check.ok(self.title(), message).at(self.place(field))
    }

    /// An object without a namespace may be applied to any, so it matches all.
    pub fn shares_namespace(&self, other: &Self) -> bool {
        let both = self.namespace.as_ref().zip(other.namespace.as_ref());
        both.is_none_or(|(one, other)| one == other)
    }

    fn path(&self, field: &str) -> String {
        match field.strip_prefix(SPEC) {
            Some(rest) if self.kind.ends_with("Template") => format!("{TEMPLATE_SPEC}{rest}"),
            _ => field.into(),
        }
    }

    pub(super) fn has_dropped_at(&self, path: &str) -> bool {
        let mut from = (self.dropped).range::<str, _>((Bound::Included(path), Bound::Unbounded));
        let mut above = (0..path.len()).filter_map(|end| path.get(..end));
        from.next().is_some_and(|field| field.starts_with(path))
            || above.any(|above| self.dropped.contains(above))
    }

    pub fn with<T>(&self, spec: T) -> Object<T> {
        let origin = self.clone();
        Object { spec, origin }
    }

    /// A problem at `path`, which the message then begins with.
    pub(super) fn mistake(&self, path: &str, message: impl Display) -> Finding {
        self.mistake_on(self.lines.of(path), format!("{path}: {message}"))
    }

    pub(super) fn mistake_on(&self, line: usize, message: impl ToString) -> Finding {
        let place = self.file.as_deref().and_then(|file| place(file, line));
        Check::Manifest.problem(self.title(), message).at(place)
    }
}

pub(super) fn place(file: &str, line: usize) -> Option<Place> {
    let file = file.into();
    Some(Place { file, line })
}
