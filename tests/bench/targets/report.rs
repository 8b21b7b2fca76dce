//! Prints figures beside their targets.

use std::time::{Duration, Instant};

/// The bound that a figure should keep to.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

pub fn heading(text: &str) {
    println!("\n{text}");
}

/// Prints a figure, its target, and whether it meets the target.
pub fn row(work: &str, figure: f64, unit: &str, target: Target) {
    let (is_met, bound) = match target {
        Target::AtMost(most) => (figure <= most, format!("at most {most}")),
        Target::AtLeast(least) => (figure >= least, format!("at least {least}")),
    };
    let digits = if figure < 100.0 && figure.fract() > 0.0 {
        2
    } else {
        0
    };
    let verdict = if is_met { "met" } else { "MISSED" };
    println!("  {work:<64} {figure:>8.digits$} {unit:<10} target: {bound:<15} {verdict}");
}

/// Prints an indented note that has no target.
pub fn detail(text: impl std::fmt::Display) {
    println!("      {text}");
}

/// Sorts the times, and returns a quantile in milliseconds. `share` is 0.5 for the median.
pub fn quantile(times: &mut [Duration], share: f64) -> f64 {
    times.sort();
    times[(times.len() as f64 * share) as usize].as_secs_f64() * 1000.0
}

/// Waits for something that the figures depend on. The limit only ends a run that would never
/// finish.
#[track_caller]
pub fn until(pause: Duration, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(600),
            "it did not happen within ten minutes"
        );
        std::thread::sleep(pause);
    }
}
