//! A query's parameters, which are the commands' options. One that nobody takes is an error.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::Result;

use super::reply::bad_request;
use crate::config::parse_time;
use crate::health::TimeRange;
use crate::market::Time;

pub struct Parameters {
    left: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl Parameters {
    pub fn parse(query: &str) -> Result<Self> {
        Ok(Self {
            left: serde_urlencoded::from_str(query).map_err(bad_request)?,
            known: Vec::new(),
        })
    }

    fn take_with<T, E: Display>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        self.known.push(name);
        // An empty one is as good as none, as in `?at=&depth=5`.
        let given = self.left.extract_if(.., |(given, _)| given.replace('-', "_") == name);
        match &Vec::from_iter(given.map(|(_, value)| value).filter(|value| !value.is_empty()))[..] {
            [] => Ok(None),
            [text] => {
                parse(text).map(Some).map_err(|error| bad_request(format!("`{name}`: {error}")))
            }
            _ => Err(bad_request(format!("`{name}` is given twice"))),
        }
    }

    pub fn take<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.take_with(name, str::parse)
    }

    pub fn take_count(
        &mut self,
        name: &'static str,
        allowed: RangeInclusive<usize>,
    ) -> Result<Option<usize>> {
        self.take_with(name, |text| {
            let count = text.parse().ok().filter(|count| allowed.contains(count));
            count.ok_or_else(|| format!("it must be from {} to {}", allowed.start(), allowed.end()))
        })
    }

    /// The `+` of an offset that is typed into a URL arrives as a space.
    pub fn take_time(
        &mut self,
        name: &'static str,
        parse: fn(&str) -> Result<Time, String>,
    ) -> Result<Option<Time>> {
        self.take_with(name, |text| match (parse(text), text.rsplit_once(' ')) {
            (Err(_), Some((time, offset))) => parse(&format!("{time}+{offset}")),
            (outcome, _) => outcome,
        })
    }

    pub fn take_range(&mut self) -> Result<TimeRange> {
        let range = TimeRange {
            from: self.take_time("from", parse_time)?,
            to: self.take_time("to", parse_time)?,
        };
        range.or(&Time::ALWAYS).map(|_| range).map_err(bad_request)
    }

    pub fn finish(self) -> Result<()> {
        let Some((name, _)) = self.left.first() else { return Ok(()) };
        let known = if self.known.is_empty() { "none".into() } else { self.known.join(", ") };
        Err(bad_request(format!("there is no parameter `{name:.40}` here. It takes: {known}")))
    }
}
