//! Figures as the tables show them.

/// The decimals that give `value` three digits.
pub fn decimals(value: f64) -> usize {
    usize::from(value < 100.0) + usize::from(value < 10.0)
}

/// `value` to three digits, or all those before the point.
pub fn three_digits(value: f64) -> String {
    format!("{value:.*}", decimals(value))
}

/// A time, in the unit that suits it.
pub fn seconds(value: f64) -> String {
    let (scale, unit) = match value {
        ..1e-6 => (1e9, " ns"),
        ..1e-3 => (1e6, " µs"),
        ..1.0 => (1e3, " ms"),
        _ => (1.0, " s"),
    };
    three_digits(value * scale) + unit
}
