//! Logs go to standard error, as text or JSON, each line with the job's labels.

use std::fmt;
use std::sync::OnceLock;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::{self, JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::line;
use crate::sidecar::Variable;

pub const DEFAULT_FILTER: &str = "error,prodcon=info";

/// Not a span, since the tasks that libraries spawn would lack it.
static LABELS: OnceLock<Vec<(&str, String)>> = OnceLock::new();

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// What to log: a level, or levels by module such as warn,prodcon=debug
    #[arg(long, global = true, env = Variable::Log.name(), value_name = "FILTER")]
    pub log: Option<Targets>,
    /// How to write logs
    #[arg(long, global = true, env = Variable::LogFormat.name(), default_value = "text", value_name = "FORMAT")]
    pub log_format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Args {
    pub fn install(&self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false);
        let base = format::format().with_target(false).with_ansi(false);
        let lines = match self.log_format {
            Format::Text => lines.event_format(Labelled(base, Format::Text)).boxed(),
            Format::Json => {
                let json = base.json().flatten_event(true).with_span_list(false);
                lines.fmt_fields(JsonFields::new()).event_format(Labelled(json, Format::Json)).boxed()
            }
        };
        let filter = self.log.clone().or_else(|| DEFAULT_FILTER.parse().ok()).map(without_debug_dumps);
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}

/// These crates log errors in Rust's debug form, and prodcon logs them in words. So they show only at the debug level.
fn without_debug_dumps(filter: Targets) -> Targets {
    ["kube_client", "kube_runtime", "kube_lease_manager"].into_iter().fold(filter, |filter, target| {
        if filter.would_enable(target, &Level::DEBUG) { filter } else { filter.with_target(target, LevelFilter::OFF) }
    })
}

/// Puts the job's owner and the pod's name on every later line.
pub fn label(owner: Option<&str>, pod: Option<&str>) {
    let given = [("owner", owner), ("pod", pod)].into_iter().filter_map(|(name, value)| Some((name, value?)));
    LABELS.get_or_init(|| given.map(|(name, value)| (name, line::to_json(&value).unwrap_or_default())).collect());
}

pub fn is_labelled() -> bool {
    LABELS.get().is_some()
}

struct Labelled<F>(F, Format);

impl<S, N, F> FormatEvent<S, N> for Labelled<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut entry = String::new();
        self.0.format_event(context, Writer::new(&mut entry), event)?;
        let (entry, end) = match self.1 {
            Format::Text => (entry.as_str().into(), "\n"),
            Format::Json => (line::escape_in_json(&entry), "}\n"),
        };
        writer.write_str(entry.strip_suffix(end).unwrap_or(&entry))?;
        for (name, quoted) in LABELS.get().into_iter().flatten() {
            match self.1 {
                Format::Text => write!(writer, " {name}={quoted}")?,
                Format::Json => write!(writer, ",\"{name}\":{quoted}")?,
            }
        }
        writer.write_str(end)
    }
}
