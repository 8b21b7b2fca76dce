//! Kubernetes' resource quantities, such as `500m` or `1Gi`, parsed exactly with integers.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

/// An amount of a resource in thousandths of a unit, rounded up as Kubernetes does. Amounts past
/// nine petabytes saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(pub i64);

/// The error for text that is not a [`Quantity`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity: write a number with an optional suffix, such as 500m, 2 or 1Gi")]
pub struct BadQuantity(String);

impl Quantity {
    /// A quantity of whole units, such as cores or bytes.
    pub const fn units(units: i64) -> Self {
        Self(units.saturating_mul(1000))
    }

    /// The amount in whole units, without any fraction.
    pub fn whole_units(self) -> i64 {
        self.0 / 1000
    }

    /// Reads a string or a number, since a manifest may give a quantity as either.
    pub fn from_json(value: &Value) -> Result<Self, BadQuantity> {
        match value.as_str() {
            Some(text) => text.parse(),
            None => value.to_string().parse(),
        }
    }
}

/// What a quantity's suffix multiplies its number by.
enum Multiplier {
    PowerOfTen(i32),
    PowerOfTwo(u32),
}

impl Multiplier {
    fn of_suffix(suffix: &str) -> Option<Self> {
        Some(match suffix {
            "n" => Self::PowerOfTen(-9),
            "u" => Self::PowerOfTen(-6),
            "m" => Self::PowerOfTen(-3),
            "" => Self::PowerOfTen(0),
            "k" => Self::PowerOfTen(3),
            "M" => Self::PowerOfTen(6),
            "G" => Self::PowerOfTen(9),
            "T" => Self::PowerOfTen(12),
            "P" => Self::PowerOfTen(15),
            "E" => Self::PowerOfTen(18),
            "Ki" => Self::PowerOfTwo(10),
            "Mi" => Self::PowerOfTwo(20),
            "Gi" => Self::PowerOfTwo(30),
            "Ti" => Self::PowerOfTwo(40),
            "Pi" => Self::PowerOfTwo(50),
            "Ei" => Self::PowerOfTwo(60),
            _ => {
                let exponent: i16 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
                Self::PowerOfTen(exponent.into())
            }
        })
    }
}

fn parse_thousandths(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix_start = unsigned
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(suffix_start);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));

    // The result is `digits` times ten to the power of `exponent`. The 3 makes it thousandths.
    let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let mut exponent = 3 - i32::try_from(fraction.len()).ok()?;
    match Multiplier::of_suffix(suffix)? {
        Multiplier::PowerOfTen(power) => exponent += power,
        Multiplier::PowerOfTwo(power) => digits = digits.saturating_mul(1 << power),
    }
    let scale = 10_u128.saturating_pow(exponent.unsigned_abs());
    let amount = if exponent >= 0 {
        digits.saturating_mul(scale)
    } else {
        digits.div_ceil(scale)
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
        parse_thousandths(text.trim())
            .map(Self)
            .ok_or_else(|| BadQuantity(text.into()))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MEBIBYTE: i64 = 1 << 20;
        const GIBIBYTE: i64 = 1 << 30;
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let units = self.whole_units();
        if units != 0 && units % GIBIBYTE == 0 {
            write!(f, "{}Gi", units / GIBIBYTE)
        } else if units != 0 && units % MEBIBYTE == 0 {
            write!(f, "{}Mi", units / MEBIBYTE)
        } else {
            write!(f, "{units}")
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
