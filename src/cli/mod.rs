//! The command line. Each command has a file.

mod backfill;
mod backup;
mod book;
mod check;
mod export;
mod filling;
mod gaps;
mod import;
mod plot;
mod prune;
mod recover;
mod serve;
mod setup;
mod ship;
mod shipping;
mod status;
mod terminal;
mod times;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use console::style;

use self::setup::Setup;
use crate::daemon;

/// Records bitFlyer's order book to a local archive and InfluxDB
#[derive(Parser)]
#[command(name = "boardd", version, max_term_width = 100, after_help = times::HELP)]
struct Cli {
    /// The settings [default: /etc/boardd/boardd.toml, if it exists]
    #[arg(
        long,
        global = true,
        env = "BOARDD_CONFIG",
        value_name = "FILE",
        hide_env_values = true,
        display_order = 100
    )]
    config: Option<PathBuf>,
    /// Where the archive is kept, instead of `data_dir` in the settings
    #[arg(long, global = true, value_name = "DIR", display_order = 101)]
    data_dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Record, ship and backfill until stopped
    Run,
    /// Show how the recorder is doing; exits 1 when it is unhealthy
    Status(status::Arguments),
    /// Show the board in a browser, with an API and /metrics; it only reads
    Serve(serve::Arguments),
    /// Show what is missing, why, and how to fill it
    Gaps(gaps::Arguments),
    /// Fetch the executions, funding rates and declared sources that are missing
    Backfill(backfill::Arguments),
    /// Show the order book, now or at any instant
    Book(book::Arguments),
    /// Write the book, trades, raw frames or a REST dataset to a file
    Export(export::Arguments),
    /// Take in other recordings: frames in lines, CSV, archives, or an earlier recorder's InfluxDB
    Import(import::Arguments),
    /// Draw a liquidity heatmap or a depth chart
    Plot(plot::Arguments),
    /// Send InfluxDB what it lacks, or a range of time again, and expire old levels
    Ship(ship::Arguments),
    /// Verify the settings, the exchange, InfluxDB, the disk and every record; exits 1 on a fault
    Check(check::Arguments),
    /// Copy the archive, or bring a copy up to date; safe while recording
    Backup(backup::Arguments),
    /// Delete old data from the archive, and give the space back
    Prune(prune::Arguments),
    /// Bring back what is readable in a damaged archive that was set aside
    Recover,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    #[command(hide = true)]
    Manual { directory: PathBuf },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    daemon::logging::install();
    match run(cli) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) if systemd_journal_logger::connected_to_journal() => {
            log::error!("{error:#}");
            ExitCode::FAILURE
        }
        Err(error) => {
            terminal::note(format_args!("{} {error:#}", style("error:").red().for_stderr()));
            ExitCode::FAILURE
        }
    }
}

/// Returns false for a bad verdict that has been printed.
fn run(cli: Cli) -> Result<bool> {
    let setup = || Setup::load(cli.config.as_deref(), cli.data_dir.as_deref());
    match &cli.command {
        Command::Status(arguments) => return status::run(arguments, &setup()?),
        Command::Check(arguments) => return check::run(arguments, &setup()?),
        Command::Run => setup().and_then(|setup| daemon::run(&setup.config, &setup.directory)),
        Command::Serve(arguments) => serve::run(arguments, setup()?),
        Command::Gaps(arguments) => gaps::run(arguments, &setup()?),
        Command::Backfill(arguments) => backfill::run(arguments, &setup()?),
        Command::Book(arguments) => book::run(arguments, &setup()?),
        Command::Export(arguments) => export::run(arguments, &setup()?),
        Command::Import(arguments) => import::run(arguments, &setup()?),
        Command::Plot(arguments) => plot::run(arguments, &setup()?),
        Command::Ship(arguments) => ship::run(arguments, &setup()?),
        Command::Backup(arguments) => backup::run(arguments, &setup()?),
        Command::Prune(arguments) => prune::run(arguments, &setup()?),
        Command::Recover => recover::run(&setup()?),
        Command::Manual { directory } => Ok(clap_mangen::generate_to(Cli::command(), directory)?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "boardd", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
    .map(|()| true)
}

/// Errors from a server's socket reach here as text, so this can only be the output.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe)
}
