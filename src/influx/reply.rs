//! What InfluxDB's answer to a write means.

#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    Stored,
    /// Some points were dropped for good, and sending them again would change nothing.
    Partial,
    /// The database holds prices of the other type.
    PriceConflict,
    TooLarge,
    NoDatabase,
    Denied,
    /// Nothing was stored. The same write may work later.
    Failed,
}

pub fn meaning(status: u16, body: &str) -> Meaning {
    let body = body.to_lowercase().replace('\\', "");
    let has = |words: &[&str]| words.iter().any(|word| body.contains(word));
    match status {
        200..300 => Meaning::Stored,
        400 | 422 if is_about_price_type(&body) => Meaning::PriceConflict,
        400 | 422 if has(&["partial write"]) => Meaning::Partial,
        // A proxy's own 404 must not pass for a lost database.
        404 if has(&["database", "bucket", "dbrp"]) => Meaning::NoDatabase,
        401 | 403 => Meaning::Denied,
        413 => Meaning::TooLarge,
        _ => Meaning::Failed,
    }
}

fn is_about_price_type(body: &str) -> bool {
    let on_versions_1_and_2 = body.contains("input field \"price\" on measurement \"lightning_");
    on_versions_1_and_2 || body.contains("invalid column type for column 'price'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_documented_reply_has_its_meaning() {
        let conflict = |field: &str| {
            format!(
                r#"{{"error":"partial write: field type conflict: input field \"{field}\" on measurement \"lightning_board_X\" is type float"}}"#
            )
        };
        for (status, body, expected) in [
            (204, "", Meaning::Stored),
            (400, &*conflict("price"), Meaning::PriceConflict),
            (422, &*conflict("size"), Meaning::Partial),
            (400, "partial write: points beyond retention policy dropped=1", Meaning::Partial),
            (400, "the WAL is full", Meaning::Failed),
            (404, r#"{"error":"database not found: \"x\""}"#, Meaning::NoDatabase),
            (404, "404 page not found", Meaning::Failed),
            (401, "", Meaning::Denied),
            (413, "", Meaning::TooLarge),
            (503, "partial write", Meaning::Failed),
        ] {
            assert_eq!(meaning(status, body), expected, "{status} {body}");
        }
    }
}
