//! Whether others on the network can use InfluxDB without a password.

use super::client::Client;
use crate::config;

/// The state of a listening socket, in the kernel's table.
const LISTENING: &str = "0A";

pub fn is_open_to_the_network(config: &config::Influx) -> bool {
    let listens_beyond = |table| {
        let table = std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
        listens_beyond_loopback(&table, config.url.port())
    };
    let mut stranger = Client::new(&config::Influx { secret_file: None, ..config.clone() });
    (!config.url.is_loopback() || ["tcp", "tcp6"].into_iter().any(listens_beyond))
        && stranger.query("SHOW DATABASES").is_ok()
}

/// Addresses are in hex, in little-endian words of four bytes.
fn listens_beyond_loopback(table: &str, port: u16) -> bool {
    let is_loopback = |address: &str| {
        let version_4 = address.strip_prefix("0000000000000000FFFF0000").unwrap_or(address);
        (version_4.len() == 8 && version_4.ends_with("7F"))
            || address == "00000000000000000000000001000000"
    };
    let port = format!(":{port:04X}");
    table.lines().any(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [_, local, _, LISTENING, ..] => {
            local.strip_suffix(&port).is_some_and(|address| !is_loopback(address))
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listener_on_another_address_counts() {
        for (local, state, expected) in [
            ("00000000:1F96", "0A", true),
            ("0201A8C0:1F96", "0A", true),
            ("00000000000000000000000000000000:1F96", "0A", true),
            ("0100007F:1F96", "0A", false),
            ("00000000000000000000000001000000:1F96", "0A", false),
            ("0000000000000000FFFF00000100007F:1F96", "0A", false),
            ("00000000:1F98", "0A", false),
            ("0201A8C0:1F96", "01", false),
        ] {
            let table = format!("sl local_address\n 0: {local} 00000000:0000 {state} 0:0");
            assert_eq!(listens_beyond_loopback(&table, 8086), expected, "{local}");
        }
    }
}
