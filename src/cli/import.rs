//! `boardd import`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;

use super::filling::{self, FillProgress};
use super::setup::Setup;
use super::terminal::{note, say};
use super::times::Range;
use super::{recover, shipping};
use crate::archive::{Archive, Directory};
use crate::config;
use crate::import::{Failure, Importer, Input, Place, find_inputs, import_files, import_history};
use crate::influx::Client;
use crate::market::{Product, Time, count};

#[derive(clap::Args)]
#[command(mut_arg("from", |from| from.conflicts_with("paths")), mut_arg("to", |to| to.conflicts_with("paths")))]
pub struct Arguments {
    /// Frames in lines and CSV (plain, gzip or zstd; `-` is standard input), archives, and directories
    #[arg(required_unless_present = "influx", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only this product, or the one that a CSV file does not name; may be repeated [default: all]
    #[arg(long, value_delimiter = ',')]
    product: Vec<Product>,
    /// The zone of the times that name none, such as Asia/Tokyo, +09:00 or UTC
    #[arg(long, value_parser = zone, allow_hyphen_values = true, conflicts_with = "influx")]
    zone: Option<TimeZone>,
    /// Say what would be added, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take the boards that an earlier recorder left in InfluxDB; --from and --to narrow this
    #[arg(long, conflicts_with = "paths")]
    influx: bool,
    /// The earlier recorder's database [default: `database` in the settings]
    #[arg(long, value_name = "NAME", conflicts_with = "paths")]
    database: Option<String>,
    #[command(flatten)]
    range: Range,
}

fn zone(text: &str) -> Result<TimeZone, &'static str> {
    let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text.trim());
    zone.map_err(|_| "it is not a zone like Asia/Tokyo, +09:00 or UTC")
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let span = arguments.range.or(&Time::ALWAYS)?;
    let (mut inputs, failures) = find_inputs(&arguments.paths, &setup.directory);
    if inputs.is_empty() && !arguments.influx {
        return conclude(&failures).and_then(|()| say("there was no file to import"));
    }
    let stand_in = match arguments.dry_run && !setup.directory.has_archive()? {
        true => Some(tempfile::tempdir().context("cannot make a temporary directory")?),
        false => None,
    };
    let lock = stand_in.is_none().then(|| setup.lock_for_editing()).transpose()?;
    let directory = stand_in
        .as_ref()
        .map_or(setup.directory.clone(), |temporary| Directory::new(temporary.path()));
    let archive = if arguments.dry_run {
        open_for_a_dry_run(&directory)?
    } else {
        Archive::open(&directory)?
    };
    let has_recovered = !arguments.dry_run && recover_first(&archive, &mut inputs)?;
    let progress = FillProgress::new("importing", &archive)?;
    let mut importer = Importer {
        products: &arguments.product,
        zone: arguments.zone.as_ref(),
        failures,
        ..Importer::new(&archive, &progress)
    };
    let outcome = if arguments.influx {
        let database = arguments.database.clone().unwrap_or(setup.config.influx.database.clone());
        let mut client = Client::new(&config::Influx { database, ..setup.config.influx.clone() });
        client.ping().and_then(|()| import_history(&mut importer, &mut client, &span))
    } else {
        import_files(&mut importer, inputs)
    };
    progress.finish();
    drop(lock);
    let Importer { report, failures, .. } = importer;
    filling::print(&report, arguments.dry_run)?;
    outcome.inspect_err(|_| list(&failures))?;
    let has_news = !report.0.is_empty() || has_recovered;
    if !has_news && failures.is_empty() {
        say("there was no message to import")?;
    }
    if has_news && !arguments.dry_run {
        filling::sum_trades(&archive);
        shipping::after_adding(setup);
    }
    match filling::check(&report) {
        Ok(()) => conclude(&failures),
        left_out => left_out.inspect_err(|_| list(&failures)),
    }
}

fn open_for_a_dry_run(directory: &Directory) -> Result<Archive> {
    ensure!(
        !directory.has_archive()? || Archive::read(directory)?.has_latest_format(),
        "a dry run would have to upgrade the archive's format: let `boardd run` do that first"
    );
    Ok(Archive::open(directory)?.undoing_writes())
}

/// InfluxDB has the points of what was set aside, and would get them again from another recording.
/// Returns whether there was such a file.
fn recover_first(archive: &Archive, inputs: &mut Vec<Input>) -> Result<bool> {
    let recovered = recover::set_aside_files(archive)?;
    inputs.retain(|input| match &input.place {
        Place::Archive(file) => {
            file.exists() || !recovered.iter().any(|old| old.file_name() == file.file_name())
        }
        _ => true,
    });
    Ok(!recovered.is_empty())
}

fn list(failures: &[Failure]) {
    failures.iter().for_each(|Failure { name, cause }| note(format_args!("{name}: {cause}")));
}

fn conclude(failures: &[Failure]) -> Result<()> {
    match failures {
        [] => Ok(()),
        [Failure { name, cause }] => bail!("{name}: {cause}"),
        several => {
            list(several);
            bail!("{} failed, as listed above", count(several.len() as u64, "input"))
        }
    }
}
