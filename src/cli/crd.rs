//! `prodcon crd`

use std::io::Write;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Print the field reference, as Markdown, instead
    #[arg(long)]
    reference: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let text =
            if self.reference { crate::crd::reference() } else { serde_saphyr::to_string(&crate::crd::definition())? };
        std::io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
