//! `boardd serve`

use anyhow::Result;

use super::setup::Setup;
use crate::config::ListenAddress;
use crate::web;

#[derive(clap::Args)]
pub struct Arguments {
    /// The address and port, instead of `listen` in the settings
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<ListenAddress>,
}

pub fn run(arguments: &Arguments, Setup { mut config, directory, .. }: Setup) -> Result<()> {
    config.web.listen = arguments.listen.unwrap_or(config.web.listen);
    web::serve(config, directory)
}
