//! What a spec means for the ledger and for the workers, on Kubernetes and off it.

use std::time::Duration;

use super::{Consumers, Deduplicate, Delimiter, Io, Owner, Pods, Problem, Quoting, Spec};
use crate::command;
use crate::job::{self, Batch, ExitCodes, Gang, RateLimit, Retry, Role, Settings};

const DEFAULT_MAX_KEYS: u32 = 2_000_000;

impl Spec {
    /// Without `upstream`, which takes the other job's UID.
    pub fn settings(&self) -> Settings {
        let producers = self.producers.as_ref().map(|producers| producers.pods.replicas);
        let (replicas, autoscale) = (self.consumers.pods.replicas, self.consumers.autoscale.as_ref());
        // The operator puts the autoscaler's number in its place.
        let consumers = autoscale.map_or(replicas, |policy| {
            replicas.max(policy.min).max(self.barrier.consumers.unwrap_or(0)).max(1).min(policy.max)
        });
        Settings {
            producers,
            consumers,
            capacity: self.buffer.capacity.into(),
            max_bytes: self.buffer.max_bytes.0,
            permits: self.semaphore.permits,
            semaphore: self.semaphore.name.clone(),
            gang: Gang {
                producers: self.barrier.producers.or(producers).unwrap_or(0),
                consumers: self.barrier.consumers.unwrap_or(autoscale.map_or(replicas, |policy| policy.min)),
                timeout: self.barrier.timeout.map(Into::into),
            },
            retry: Retry {
                max_attempts: self.retry.max_attempts,
                max_crashes: self.retry.max_crashes,
                backoff: self.retry.backoff.into(),
                max_dead: self.retry.max_dead,
                tolerate_dead: self.retry.tolerate_dead,
            },
            suspended: self.suspend,
            results: self.results.as_ref().map(|results| results.max_bytes.0),
            upstream: None,
            rate_limit: self.rate_limit.as_ref().map(|limit| RateLimit { items: limit.items, per: limit.per.into() }),
            batch: self.consumers.batch.as_ref().map(|batch| Batch { size: batch.size, wait: batch.wait.into() }),
            exit_codes: ExitCodes {
                fatal: self.retry.fatal_exit_codes.clone(),
                later: self.retry.later_exit_codes.clone(),
            },
            deduplicate: match self.buffer.deduplicate {
                Deduplicate::Never => None,
                Deduplicate::WhilePending => Some(job::Deduplicate::WhilePending),
                Deduplicate::Always => {
                    Some(job::Deduplicate::Always { max_keys: self.buffer.max_keys.unwrap_or(DEFAULT_MAX_KEYS).into() })
                }
            },
        }
    }

    /// The job whose results this one reads.
    pub fn upstream(&self) -> Option<&str> {
        self.producers.as_ref()?.from_job.as_deref()
    }

    pub fn session_timeout(&self) -> Duration {
        self.session_timeout.into()
    }

    pub fn owner(&self) -> Option<String> {
        match self.owner.as_ref()? {
            Owner::Name(name) => Some(name.clone()).filter(|name| !name.is_empty()),
            Owner::Number(number) => Some(number.to_string()),
        }
    }

    /// `None` for the producers of a standing queue.
    pub fn pods(&self, role: Role) -> Option<&Pods> {
        match role {
            Role::Producer => self.producers.as_ref().map(|producers| &producers.pods),
            Role::Consumer => Some(&self.consumers.pods),
        }
    }

    /// Why the consumers' command must not run. The API server's rules see only the plainest cases.
    pub fn unsafe_command(&self) -> Option<Problem> {
        let Consumers { pods, columns, batch, .. } = &self.consumers;
        let words = pods.command.as_ref().filter(|_| pods.io == Io::Stdio)?;
        if let Err(refusal) = command::judge(words, columns, batch.is_some()) {
            let field = format!("spec.consumers.command[{}]", refusal.index);
            return Some(Problem { field, message: refusal.to_string() });
        }
        let mistake = command::check_columns(words, columns).err()?;
        Some(Problem { field: "spec.consumers.columns".into(), message: mistake.to_string() })
    }

    /// What follows `prodcon worker`. It ends with the command, so further options go in front.
    pub fn worker_args(&self, role: Role) -> Vec<String> {
        let Some(pods) = self.pods(role) else { return Vec::new() };
        let mut options = match role {
            Role::Producer => self.producer_options(),
            Role::Consumer => self.consumer_options(),
        };
        match pods.io {
            Io::Stdio => {}
            Io::Lines => options.push(("--io", "lines".into())),
            Io::Http => options.push(("--io", "http".into())),
        }
        let mut args: Vec<String> = options.into_iter().flat_map(|(name, value)| [name.to_owned(), value]).collect();
        if role == Role::Consumer && self.results.is_some() {
            args.push("--results".into());
        }
        if role == Role::Producer && self.upstream().is_some() {
            args.push("--from-job".into());
        }
        if role == Role::Consumer && self.consumers.allow_options {
            args.push("--allow-options".into());
        }
        if role == Role::Consumer && self.consumers.tag_logs {
            args.push("--tag-logs".into());
        }
        if let Some(command) = &pods.command {
            args.push("--".into());
            args.extend(command.iter().cloned());
        }
        args
    }

    fn producer_options(&self) -> Vec<(&'static str, String)> {
        let Some(producers) = &self.producers else { return Vec::new() };
        match (&producers.demo, producers.delimiter) {
            (Some(demo), _) => vec![
                ("--demo-items", demo.items.to_string()),
                ("--demo-interval", human(demo.interval)),
                ("--demo-item-bytes", demo.item_bytes.to_string()),
            ],
            (None, Delimiter::Nul) => vec![("--delimiter", "nul".into())],
            (None, Delimiter::Csv) => {
                let delimiter = match producers.quoting {
                    None => "csv",
                    Some(Quoting::Standard) => "csv-quoted",
                    Some(Quoting::None) => "csv-unquoted",
                };
                vec![("--delimiter", delimiter.into())]
            }
            (None, Delimiter::Line) => Vec::new(),
        }
    }

    fn consumer_options(&self) -> Vec<(&'static str, String)> {
        let consumers = &self.consumers;
        let mut options = vec![("--workers", consumers.workers.to_string())];
        options.extend(consumers.timeout.map(|timeout| ("--timeout", human(timeout))));
        options.extend(consumers.startup_timeout.map(|timeout| ("--startup-timeout", human(timeout))));
        options.extend(consumers.batch.as_ref().map(|batch| ("--batch", batch.size.to_string())));
        options.extend(consumers.columns.iter().map(|name| ("--column", name.clone())));
        if let Some(demo) = &consumers.demo {
            options.push(("--demo-duration", human(demo.duration)));
            options.push(("--demo-fail-every", demo.fail_every.to_string()));
        }
        options
    }
}

fn human(duration: kube::core::Duration) -> String {
    humantime::format_duration(duration.into()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(yaml: &str) -> Spec {
        serde_saphyr::from_str(yaml).unwrap()
    }

    #[test]
    fn the_gang_is_every_replica_unless_given() {
        let gang = spec("{producers: {demo: {}, replicas: 2}, consumers: {demo: {}, replicas: 3}}").settings().gang;
        assert_eq!((gang.producers, gang.consumers), (2, 3));
        let settings = spec("{consumers: {demo: {}, replicas: 3}, barrier: {consumers: 1}}").settings();
        assert_eq!((settings.producers, settings.gang.producers, settings.gang.consumers), (None, 0, 1));
    }

    #[test]
    fn options_are_allowed_only_on_request() {
        let args = |yaml| spec(yaml).worker_args(Role::Consumer);
        assert_eq!(args("{consumers: {command: [ls]}}"), ["--workers", "1", "--", "ls"]);
        assert_eq!(
            args("{consumers: {command: [ls], allowOptions: true}}"),
            ["--workers", "1", "--allow-options", "--", "ls"]
        );
    }

    #[test]
    fn worker_args_end_with_the_command() {
        let spec = spec("{producers: {demo: {}}, consumers: {command: [cat, --io], io: Http, timeout: 1.5s}}");
        assert_eq!(
            spec.worker_args(Role::Producer),
            ["--demo-items", "100", "--demo-interval", "200ms", "--demo-item-bytes", "100"]
        );
        assert_eq!(
            spec.worker_args(Role::Consumer),
            ["--workers", "1", "--timeout", "1s 500ms", "--io", "http", "--", "cat", "--io"]
        );
    }
}
