//! Draws how many machines were provisioned by when, beside the limit.

use crate::profile::{CloneKind, Profile};
use crate::report::{PEER, Report};

const LEFT: f64 = 64.0;
const RIGHT: f64 = 690.0;
const TOP: f64 = 56.0;
const BOTTOM: f64 = 350.0;
const COLOURS: [&str; 3] = ["#6e7781", "#0969da", "#bc4c00"];
/// More points than this would not show.
const POINTS: usize = 250;

/// A scale from zero to a round number.
struct Axis {
    step: f64,
    steps: u32,
}

impl Axis {
    fn up_to(largest: f64) -> Self {
        let power = 10_f64.powf((largest / 6.0).log10().floor()).max(1.0);
        let mut sizes = [1.0, 2.0, 5.0].map(|size| size * power).into_iter();
        let step = sizes.find(|step| largest / step <= 6.0);
        let step = step.unwrap_or(10.0 * power);
        Self {
            step,
            steps: (largest / step).ceil() as u32,
        }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (0..=self.steps).map(|tick| f64::from(tick) * self.step)
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        from + (to - from) * value / (self.step * f64::from(self.steps))
    }
}

pub fn draw(profile: Profile, machines: u16, runs: &[Report], peer_name: &str) -> String {
    let limits = profile.limits(machines);
    let runs = runs.iter().map(|run| match run.provider {
        PEER => (peer_name, &run.times),
        name => (name, &run.times),
    });
    let lines: Vec<_> = [("limit", &limits)].into_iter().chain(runs).collect();
    let ends = lines.iter().filter_map(|(_, times)| times.last().copied());
    let (seconds, counts) = (
        Axis::up_to(ends.fold(1.0, f64::max)),
        Axis::up_to(machines.into()),
    );
    let x = |time| seconds.place(time, LEFT, RIGHT);
    let y = |count| counts.place(count, BOTTOM, TOP);
    let text = |x: f64, y: f64, style: &str, text: &str| {
        format!(r#"<text x="{x:.0}" y="{y:.0}" {style}>{text}</text>"#)
    };
    let (middle, end) = (r#"text-anchor="middle""#, r#"text-anchor="end""#);
    let clones = match profile.clones {
        CloneKind::Linked => "linked",
        CloneKind::Full => "full",
    };
    let title =
        format!("Machines provisioned: {machines} {clones} clones, measured on the simulator");

    let mut svg = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 400" font-family="sans-serif" font-size="13">"#.into(),
        format!("<title>{title}</title>"),
        r#"<rect width="720" height="400" fill="white"/>"#.into(),
        text(LEFT, 30.0, r#"font-size="16""#, &title),
        text(LEFT.midpoint(RIGHT), BOTTOM + 38.0, middle, "seconds"),
    ];
    for count in counts.ticks() {
        let y = y(count);
        svg.push(format!(
            r#"<path d="M{LEFT} {y:.0}H{RIGHT}" stroke="gainsboro"/>"#
        ));
        svg.push(text(LEFT - 8.0, y + 4.0, end, &count.to_string()));
    }
    let labels = seconds.ticks();
    svg.extend(labels.map(|time| text(x(time), BOTTOM + 18.0, middle, &time.to_string())));
    for (row, ((name, times), colour)) in lines.into_iter().zip(COLOURS).enumerate() {
        let stride = times.len().div_ceil(POINTS).max(1);
        let ranked = times.iter().enumerate().rev().step_by(stride);
        let points = ranked.map(|(before, time)| (*time, before as f64 + 1.0));
        let points: Vec<_> = points
            .chain(times.first().map(|first| (*first, 0.0)))
            .map(|(time, count)| format!("{:.1},{:.1}", x(time), y(count)))
            .collect();
        svg.push(format!(
            r#"<polyline fill="none" stroke="{colour}" stroke-width="2" points="{}"/>"#,
            points.join(" ")
        ));
        let label = format!("{name}: {:.1} s", times.last().unwrap_or(&0.0));
        let style = format!(r#"fill="{colour}" font-weight="bold""#);
        svg.push(text(
            LEFT + 12.0,
            TOP + 22.0 + 18.0 * row as f64,
            &style,
            &label,
        ));
    }
    svg.join("\n") + "\n</svg>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_ends_on_the_first_round_number_that_holds_the_data() {
        let ticks = |largest| Axis::up_to(largest).ticks().collect::<Vec<_>>();
        assert_eq!(ticks(1.0), [0.0, 1.0]);
        assert_eq!(ticks(236.0), [0.0, 50.0, 100.0, 150.0, 200.0, 250.0]);
        assert_eq!(ticks(1000.0), [0.0, 200.0, 400.0, 600.0, 800.0, 1000.0]);
    }
}
