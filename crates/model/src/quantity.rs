//! Kubernetes quantities, parsed exactly on integers.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

/// An amount in thousandths, rounded up as Kubernetes does. Amounts past nine petabytes saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(pub i64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity: write a number with an optional suffix, such as 500m, 2 or 1Gi")]
pub struct BadQuantity(String);

impl Quantity {
    pub const fn units(n: i64) -> Self {
        Self(n.saturating_mul(1000))
    }

    pub fn whole_units(self) -> i64 {
        self.0 / 1000
    }

    /// YAML lets a quantity be a number as well as a string.
    pub fn from_json(value: &Value) -> Result<Self, BadQuantity> {
        value
            .as_str()
            .map_or_else(|| value.to_string().parse(), str::parse)
    }
}

/// The suffix as a power of ten and a power of 1024.
fn powers(suffix: &str) -> Option<(i32, u32)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let decimal = || {
        DECIMAL
            .into_iter()
            .zip((-9..).step_by(3))
            .find(|(s, _)| *s == suffix)
            .map(|(_, p)| (p, 0))
    };
    let binary = || {
        BINARY
            .into_iter()
            .zip(1..)
            .find(|(s, _)| *s == suffix)
            .map(|(_, p)| (0, p))
    };
    let exponent = || {
        Some((
            suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(),
            0,
        ))
    };
    decimal().or_else(binary).or_else(exponent)
}

fn thousandths(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) = unsigned.split_at(
        unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (tens, kibis) = powers(suffix)?;
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let scaled = digits.saturating_mul(1 << (10 * kibis));
    let power = 10_u128.saturating_pow(tens.unsigned_abs());
    let amount = if tens >= 0 {
        scaled.saturating_mul(power)
    } else {
        scaled.div_ceil(power)
    };
    let amount = i64::try_from(amount).unwrap_or(i64::MAX);
    Some(if text.starts_with('-') {
        -amount
    } else {
        amount
    })
}

impl FromStr for Quantity {
    type Err = BadQuantity;
    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        thousandths(text.trim())
            .map(Self)
            .ok_or_else(|| BadQuantity(text.into()))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let units = self.whole_units();
        match [(30, "Gi"), (20, "Mi")]
            .into_iter()
            .find(|(shift, _)| units != 0 && units % (1 << shift) == 0)
        {
            Some((shift, suffix)) => write!(f, "{}{suffix}", units >> shift),
            None => write!(f, "{units}"),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_exact() {
        let cases = [
            ("500m", 500),
            ("0.5", 500),
            (".5", 500),
            ("1e3", 1_000_000),
            ("1E", i64::MAX),
            ("1Gi", 1_073_741_824_000),
            ("1.5Ki", 1_536_000),
            ("129M", 129_000_000_000),
            ("1n", 1),
            ("9007199254740993m", 9_007_199_254_740_993),
            ("-2", -2000),
        ];
        for (text, thousandths) in cases {
            assert_eq!(text.parse(), Ok(Quantity(thousandths)), "{text}");
            assert_eq!(
                Quantity(thousandths).to_string().parse(),
                Ok(Quantity(thousandths))
            );
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "1GB", "1 Gi", "Mi", "1.2.3", "1e", "1K", "--1"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
