//! The table of calls against faults. Its rows are the calls that were seen, not a list of ours.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::fault::{Api, COLUMNS, Call, Fault, Gap, Traits};
use crate::plan::{Point, Points, Shot};

#[derive(Default)]
pub struct Table {
    rows: BTreeMap<Call, Row>,
    /// Not every turn was taken.
    pub is_sample: bool,
}

#[derive(Default)]
struct Row {
    in_clean_run: bool,
    traits: Traits,
    fired: BTreeMap<Fault, usize>,
}

impl Table {
    pub fn saw(&mut self, points: &Points) {
        for (point, _) in points {
            self.rows.entry(point.call.clone()).or_default();
        }
    }

    /// Takes in the clean runs of one scenario. What all of them show must get its faults.
    pub fn expect(&mut self, runs: &[Points]) {
        for (call, row) in &mut self.rows {
            let always = |holds: fn(&Traits) -> bool| {
                let shows =
                    |(point, traits): &(Point, Traits)| point.call == *call && holds(traits);
                runs.iter().all(|run| run.iter().any(shows))
            };
            row.in_clean_run |= always(|_| true);
            row.traits.starts_task |= always(|traits| traits.starts_task);
            row.traits.repeated |= always(|traits| traits.repeated);
        }
    }

    pub fn count(&mut self, shot: &Shot) {
        let row = self.rows.entry(shot.point.call.clone()).or_default();
        *row.fired.entry(shot.fault.column()).or_default() += 1;
    }

    /// How often a fault of this column fired at the call, or why none did.
    pub fn cell(&self, call: &Call, column: Fault) -> Result<usize, Gap> {
        let row = self.rows.get(call).ok_or(Gap::Unexplained)?;
        let conceivable = Traits {
            starts_task: call.api == Api::Proxmox && call.is_write(),
            repeated: true,
        };
        let (traits, otherwise) = match (row.in_clean_run, self.is_sample) {
            (false, _) => (conceivable, Gap::Recovery),
            (true, true) => (row.traits, Gap::Sampled),
            (true, false) => (row.traits, Gap::Unexplained),
        };
        let gap = || column.misfit(call, traits).unwrap_or(otherwise);
        row.fired.get(&column).copied().ok_or_else(gap)
    }

    pub fn unexplained(&self) -> usize {
        let cells = self.rows.keys().flat_map(|call| {
            COLUMNS.map(|(column, _)| self.cell(call, column) == Err(Gap::Unexplained))
        });
        cells.filter(|is_unexplained| *is_unexplained).count()
    }

    /// How often a fault of each column fired, at any call.
    pub fn totals(&self) -> impl Iterator<Item = (String, usize)> {
        COLUMNS.into_iter().map(|(column, heading)| {
            let counts = self.rows.values().filter_map(|row| row.fired.get(&column));
            (heading.join(" "), counts.sum())
        })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.rows.keys().map(|call| call.to_string().len());
        let width = names.max().unwrap_or_default();
        let mut gaps = BTreeSet::new();
        let mut api = None;
        for call in self.rows.keys() {
            if api.replace(call.api) != Some(call.api) {
                write!(f, "\n{:width$}", "")?;
                (COLUMNS.iter()).try_for_each(|(_, [top, _])| write!(f, "{top:>7}"))?;
                write!(f, "\n{:width$}", format!("{:?}", call.api))?;
                (COLUMNS.iter()).try_for_each(|(_, [_, bottom])| write!(f, "{bottom:>7}"))?;
                writeln!(f)?;
            }
            write!(f, "{:width$}", call.to_string())?;
            for (column, _) in COLUMNS {
                match self.cell(call, column) {
                    Ok(count) => write!(f, "{count:>7}")?,
                    Err(gap) => {
                        gaps.insert(gap);
                        write!(f, "{:>7}", gap.mark_and_meaning().0)?;
                    }
                }
            }
            writeln!(f)?;
        }
        writeln!(f)?;
        let mut legend = gaps.into_iter().map(Gap::mark_and_meaning);
        legend.try_for_each(|(mark, meaning)| writeln!(f, "{mark}  {meaning}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Phase;

    #[test]
    fn a_fault_that_fits_and_never_fired_is_unexplained() {
        let point = Point {
            call: Call::new(Api::Kubernetes, "event", "machines"),
            phase: Phase::Up,
            life: None,
            nth: 1,
        };
        let mut table = Table::default();
        let points = vec![(point.clone(), Traits::default())];
        table.saw(&points);
        table.expect(&[points]);
        assert_eq!(table.unexplained(), 2);
        let fault = Fault::MissedEvent;
        table.count(&Shot { point, fault });
        assert_eq!(table.unexplained(), 1);
        assert!(table.to_string().contains("UNEXPLAINED"));
    }
}
