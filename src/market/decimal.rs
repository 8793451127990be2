//! Prices and sizes as exact fixed-point numbers.

use std::fmt::{self, NumBuffer};
use std::str::FromStr;

/// A number that is not negative, counted in units of 0.00000001.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal(u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecimalError {
    #[error("is not a number")]
    NotANumber,
    #[error("is negative")]
    Negative,
    #[error("has more than 8 decimals")]
    TooFine,
    #[error("is above 92,233,720,368")]
    TooLarge,
}

impl Decimal {
    pub const ZERO: Self = Self(0);
    pub const PLACES: u32 = 8;
    pub const UNITS_IN_ONE: u64 = 10u64.pow(Self::PLACES);

    /// The top bit stays free, so that the difference of any two fits an `i64`.
    pub fn from_units(units: u64) -> Option<Self> {
        i64::try_from(units).is_ok().then_some(Self(units))
    }

    pub fn units(self) -> u64 {
        self.0
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// The value as an integer, unless it has a fraction.
    pub fn whole(self) -> Option<u64> {
        self.0.is_multiple_of(Self::UNITS_IN_ONE).then_some(self.0 / Self::UNITS_IN_ONE)
    }

    /// How many decimals its plain spelling has.
    pub fn places(self) -> usize {
        (0..Self::PLACES)
            .take_while(|&places| !self.0.is_multiple_of(10u64.pow(Self::PLACES - places)))
            .count()
    }

    /// The float nearest to the value.
    pub fn to_f64(self) -> f64 {
        if self.0 < 1 << f64::MANTISSA_DIGITS {
            return self.0 as f64 / Self::UNITS_IN_ONE as f64;
        }
        // Converting and then dividing would round twice.
        self.to_string().parse().expect("a decimal is a float")
    }

    /// Appends the shortest plain spelling: `5867768`, `0.00000001`.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let (whole, fraction) = (self.0 / Self::UNITS_IN_ONE, self.0 % Self::UNITS_IN_ONE);
        if whole < 10 {
            out.push(b'0' + whole as u8);
        } else {
            out.extend_from_slice(whole.format_into(&mut NumBuffer::new()).as_bytes());
        }
        if fraction != 0 {
            let digits = eight_digits(fraction);
            out.push(b'.');
            out.extend_from_slice(&(digits | 0x3030_3030_3030_3030).to_le_bytes());
            out.truncate(out.len() - digits.leading_zeros() as usize / 8);
        }
    }

    /// Reads a number in any spelling that JSON allows. Nothing is ever rounded.
    pub fn parse(text: &[u8]) -> Result<Self, DecimalError> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let (number, exponent) = split_exponent(unsigned)?;
        let point = number.iter().position(|&byte| byte == b'.').unwrap_or(number.len());
        let (whole, fraction) = (&number[..point], number.get(point + 1..).unwrap_or_default());
        let digits = || whole.iter().chain(fraction);
        if whole.is_empty() || number.ends_with(b".") || !digits().all(u8::is_ascii_digit) {
            return Err(DecimalError::NotANumber);
        }
        let mut units = 0u64;
        let mut power = exponent.saturating_add(whole.len() as i64 + i64::from(Self::PLACES));
        for &digit in digits() {
            power = power.saturating_sub(1);
            if digit == b'0' {
                continue;
            }
            if power < 0 {
                return Err(DecimalError::TooFine);
            }
            units = 10u64
                .checked_pow(power.min(20) as u32)
                .and_then(|weight| weight.checked_mul(u64::from(digit - b'0')))
                .and_then(|value| value.checked_add(units))
                .ok_or(DecimalError::TooLarge)?;
        }
        if units != 0 && unsigned.len() != text.len() {
            return Err(DecimalError::Negative);
        }
        Self::from_units(units).ok_or(DecimalError::TooLarge)
    }
}

fn split_exponent(text: &[u8]) -> Result<(&[u8], i64), DecimalError> {
    let Some(at) = text.iter().position(|byte| matches!(byte, b'e' | b'E')) else {
        return Ok((text, 0));
    };
    let exponent = str::from_utf8(&text[at + 1..]).ok().and_then(|digits| digits.parse().ok());
    Ok((&text[..at], exponent.ok_or(DecimalError::NotANumber)?))
}

/// One digit a byte, the first digit lowest. Halves, quarters and eighths are split side by side.
#[inline]
fn eight_digits(value: u64) -> u64 {
    let halves = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = ((halves * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let quarters = hundreds | ((halves - hundreds * 100) << 16);
    let tens = ((quarters * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((quarters - tens * 10) << 8)
}

impl FromStr for Decimal {
    type Err = DecimalError;

    fn from_str(text: &str) -> Result<Self, DecimalError> {
        Self::parse(text.as_bytes())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        formatter.pad(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl<'de> serde::Deserialize<'de> for Decimal {
    fn deserialize<D: serde::Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let text = <&serde_json::value::RawValue>::deserialize(json)?.get();
        text.parse().map_err(|error| serde::de::Error::custom(format!("{text:.40} {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_json_spelling_gives_the_same_value() {
        for (spellings, plain) in [
            (&["5867768.0", "5867768", "5.867768e6", "586776800E-2"][..], "5867768"),
            (&["1e-8", "0.00000001", "0.000000010000", "100e-10"], "0.00000001"),
            (&["0", "0.0", "-0.0", "0e999999", "0E-999999"], "0"),
            (&["330.785805020000", "0.33078580502e+3"], "330.78580502"),
            (&["92233720368.54775807"], "92233720368.54775807"),
        ] {
            for spelling in spellings {
                assert_eq!(spelling.parse::<Decimal>().unwrap().to_string(), plain);
            }
        }
    }

    #[test]
    fn what_does_not_fit_is_refused_not_rounded() {
        use DecimalError::*;
        for (text, error) in [
            ("0.000000001", TooFine),
            ("1e-9223372036854775808", TooFine),
            ("92233720368.54775808", TooLarge),
            ("1e9223372036854775807", TooLarge),
            ("184467440737.09551617", TooLarge),
            ("-1", Negative),
            ("", NotANumber),
            ("1.", NotANumber),
            ("1e", NotANumber),
            ("\"1\"", NotANumber),
        ] {
            assert_eq!(text.parse::<Decimal>(), Err(error), "{text}");
        }
    }

    #[test]
    fn writing_agrees_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let round = 10u64.pow(random.u32(0..10));
            let value = Decimal((random.u64(..) >> random.u32(1..64)) / round * round);
            let padded = format!("{}.{:08}", value.0 / 100_000_000, value.0 % 100_000_000);
            assert_eq!(value.to_string(), padded.trim_end_matches('0').trim_end_matches('.'));
            assert_eq!(padded.parse(), Ok(value));
            assert_eq!(padded.parse(), Ok(value.to_f64()));
        }
    }
}
