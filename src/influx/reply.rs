//! What InfluxDB's answer to a write means.

use crate::config::PriceType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Stored,
    /// Something is wrong with certain points. The others may be stored or not, as they may after
    /// the next two.
    Refused,
    /// A measurement has prices of this type, and was sent the other.
    PricesAre(PriceType),
    /// Some points are older than the retention.
    TooOld,
    TooLarge,
    NoDatabase,
    /// The database is missing, or the token is for another.
    NotFound,
    Denied,
    /// Nothing was stored. The same write may work later.
    Failed,
}

pub fn meaning(status: u16, body: &str) -> Meaning {
    let body = body.to_lowercase().replace('\\', "");
    let has = |words: &[&str]| words.iter().any(|word| body.contains(word));
    match (status, existing_price_type(&body)) {
        // Any other success is a proxy's, or a sign-in page's.
        (204, _) => Meaning::Stored,
        (400 | 422, Some(price)) => Meaning::PricesAre(price),
        (400 | 422, _) if has(&["type conflict", "invalid column type"]) => Meaning::Refused,
        (400 | 403 | 422, _)
            if has(&["beyond retention", "outside of the retention", "outside retention"]) =>
        {
            Meaning::TooOld
        }
        (400 | 422, _) if has(&["partial write", "unable to parse", "parsing failed"]) => {
            Meaning::Refused
        }
        (404, _) if has(&["\"error\":\"database not found"]) => Meaning::NoDatabase,
        // A proxy's own 404 has none of these.
        (404, _) if has(&["database", "bucket", "dbrp"]) => Meaning::NotFound,
        (401 | 403, _) => Meaning::Denied,
        (413, _) => Meaning::TooLarge,
        _ => Meaning::Failed,
    }
}

fn existing_price_type(body: &str) -> Option<PriceType> {
    let after = |field: &str, words: &str| Some(body.split_once(field)?.1.split_once(words)?.1);
    let on_versions_1_and_2 =
        after("input field \"price\" on measurement", "already exists as type ");
    let on_version_3 = || after("for column 'price'", "expected iox::column_type::field::");
    match on_versions_1_and_2.or_else(on_version_3)? {
        rest if rest.starts_with("integer") => Some(PriceType::Integer),
        rest if rest.starts_with("float") => Some(PriceType::Float),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_documented_reply_has_its_meaning() {
        let conflict = |field: &str, existing: &str| {
            format!(
                r#"{{"error":"partial write: field type conflict: input field \"{field}\" on measurement \"lightning_board_X\" is type float, already exists as type {existing} dropped=1"}}"#
            )
        };
        let on_version_3 = "invalid column type for column 'price', expected iox::column_type::field::float, got iox::column_type::field::integer";
        for (status, body, expected) in [
            (204, "", Meaning::Stored),
            (200, "", Meaning::Failed),
            (202, "{}", Meaning::Failed),
            (400, &*conflict("price", "integer"), Meaning::PricesAre(PriceType::Integer)),
            (400, on_version_3, Meaning::PricesAre(PriceType::Float)),
            (400, &*conflict("price", "string"), Meaning::Refused),
            (422, &*conflict("size", "integer"), Meaning::Refused),
            (400, "partial write: max-series-per-database limit exceeded", Meaning::Refused),
            (400, "partial write: points beyond retention policy dropped=1", Meaning::TooOld),
            (403, "data in table x is outside of the retention period", Meaning::TooOld),
            (400, "the WAL is full", Meaning::Failed),
            (404, r#"{"error":"database not found: \"x\""}"#, Meaning::NoDatabase),
            (404, r#"{"code":"not found","message":"no dbrp mapping found"}"#, Meaning::NotFound),
            (404, "404 page not found", Meaning::Failed),
            (401, "", Meaning::Denied),
            (413, "", Meaning::TooLarge),
            (503, "partial write", Meaning::Failed),
        ] {
            assert_eq!(meaning(status, body), expected, "{status} {body}");
        }
    }
}
