//! Judges the jobs that a job names in `producers.fromJob` and `barrier.after`.

use std::collections::{BTreeMap, VecDeque};

use super::{Phase, ProducerConsumer};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReferenceError {
    #[error("spec.producers.fromJob: there is no job {0:?}; add it, or correct the name")]
    MissingUpstream(String),
    #[error("spec.producers.fromJob: the job {0:?} keeps no results; create it with `results: {{}}`")]
    NoResults(String),
    #[error(
        "spec.producers.fromJob: the job {reader:?} already reads the results of {upstream:?}, and a job has at most \
         one reader; remove one of the two, or read the results of {reader:?}"
    )]
    HasReader { upstream: String, reader: String },
    /// The names begin and end with the job's own.
    #[error(
        "these jobs form a cycle, in which each waits for the next: {}; remove a producers.fromJob or a barrier.after",
        .0.join(" -> ")
    )]
    Cycle(Vec<String>),
    #[error("spec.barrier.after: there is no job {0:?}; add it, or correct the name")]
    MissingAfter(String),
    #[error(
        "spec.barrier.after: the job {0:?} feeds this one, so it cannot end before this one starts; take it out of the \
         list, since stages run side by side"
    )]
    AfterUpstream(String),
}

impl ReferenceError {
    /// Whether all that is wrong is a job that may yet be created.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::MissingUpstream(_) | Self::MissingAfter(_))
    }
}

/// `neighbours` are the jobs of the same file or namespace, with or without `job` itself.
///
/// Of two readers of one job, the one that has started wins, or else the older, or else the earlier in the list.
pub fn check_references(job: &ProducerConsumer, neighbours: &[&ProducerConsumer]) -> Result<(), ReferenceError> {
    let jobs = Jobs::of(job, neighbours);
    let (upstream, after) = (job.spec.upstream(), &job.spec.barrier.after);

    if let Some(cycle) = jobs.cycle_through(job, |job| needs(job).collect()) {
        return Err(ReferenceError::Cycle(cycle));
    }
    if let Some(upstream) = upstream.and_then(|upstream| jobs.get(upstream)) {
        if upstream.spec.results.is_none() {
            return Err(ReferenceError::NoResults(name(upstream).into()));
        }
        if let Some(reader) = jobs.reader_of(upstream).filter(|reader| name(reader) != name(job)) {
            return Err(ReferenceError::HasReader { upstream: name(upstream).into(), reader: name(reader).into() });
        }
    }
    if let Some(feeder) = jobs.feeders_of(job).find(|feeder| after.iter().any(|name| name == feeder)) {
        return Err(ReferenceError::AfterUpstream(feeder.into()));
    }
    // A job whose results are full also waits for its reader, so a cycle may close only under load.
    let needs_under_load = |other| match other {
        _ if name(other) == name(job) => after.iter().map(String::as_str).collect(),
        _ if other.status.as_ref().is_some_and(|status| status.phase == Phase::Succeeded) => Vec::new(),
        _ => needs(other).chain(jobs.reader_of(other).map(name)).collect(),
    };
    if let Some(cycle) = jobs.cycle_through(job, needs_under_load) {
        return Err(ReferenceError::Cycle(cycle));
    }

    if let Some(missing) = upstream.filter(|upstream| jobs.get(upstream).is_none()) {
        return Err(ReferenceError::MissingUpstream(missing.into()));
    }
    let missing = after.iter().find(|name| jobs.get(name).is_none());
    missing.map_or(Ok(()), |missing| Err(ReferenceError::MissingAfter(missing.clone())))
}

fn name(job: &ProducerConsumer) -> &str {
    job.metadata.name.as_deref().unwrap_or_default()
}

/// The jobs that must end before this one can.
fn needs(job: &ProducerConsumer) -> impl Iterator<Item = &str> {
    job.spec.upstream().into_iter().chain(job.spec.barrier.after.iter().map(String::as_str))
}

struct Jobs<'a>(Vec<&'a ProducerConsumer>);

impl<'a> Jobs<'a> {
    /// `job` takes the place of the list's copy of it, which may be older.
    fn of(job: &'a ProducerConsumer, neighbours: &[&'a ProducerConsumer]) -> Self {
        let mut jobs = neighbours.to_vec();
        match jobs.iter_mut().find(|other| name(other) == name(job)) {
            Some(copy) => *copy = job,
            None => jobs.push(job),
        }
        Self(jobs)
    }

    fn get(&self, wanted: &str) -> Option<&'a ProducerConsumer> {
        self.0.iter().copied().find(|job| name(job) == wanted)
    }

    fn reader_of(&self, upstream: &ProducerConsumer) -> Option<&'a ProducerConsumer> {
        let readers = self.0.iter().copied().filter(|job| job.spec.upstream() == Some(name(upstream)));
        readers.min_by_key(|job| {
            let has_started = job.status.as_ref().is_some_and(|status| status.start_time.is_some());
            let created = job.metadata.creation_timestamp.as_ref().map(|time| time.0);
            (!has_started, created.is_none(), created)
        })
    }

    /// The stages before this one, nearest first.
    fn feeders_of(&self, job: &'a ProducerConsumer) -> impl Iterator<Item = &'a str> {
        // They may form a cycle of their own.
        std::iter::successors(job.spec.upstream(), |feeder| self.get(feeder)?.spec.upstream()).take(self.0.len())
    }

    /// The shortest way from `start` back to it.
    fn cycle_through(
        &self,
        start: &'a ProducerConsumer,
        next: impl Fn(&'a ProducerConsumer) -> Vec<&'a str>,
    ) -> Option<Vec<String>> {
        let (mut queue, mut reached_from) = (VecDeque::from([start]), BTreeMap::new());
        while let Some(job) = queue.pop_front() {
            for needed in next(job) {
                if needed == name(start) {
                    let way_back = std::iter::successors(Some(name(job)), |step| reached_from.get(step).copied());
                    let mut cycle: Vec<String> = std::iter::once(needed).chain(way_back).map(String::from).collect();
                    cycle.reverse();
                    return Some(cycle);
                }
                if !reached_from.contains_key(needed) {
                    reached_from.insert(needed, name(job));
                    queue.extend(self.get(needed));
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ReferenceError::*;
    use super::*;
    use crate::crd::{Status, now};

    /// `b <a c` is a job b with results, which reads a and comes after c.
    fn job(words: &str) -> ProducerConsumer {
        let mut words = words.split_whitespace();
        let name = words.next().unwrap();
        let (upstream, after): (Vec<&str>, Vec<&str>) = words.partition(|word| word.starts_with('<'));
        let producers = upstream.first().map(|word| json!({"fromJob": word[1..]}));
        let spec = json!({"producers": producers, "consumers": {}, "results": {}, "barrier": {"after": after}});
        ProducerConsumer::new(name, serde_json::from_value(spec).unwrap())
    }

    fn verdicts(jobs: &[ProducerConsumer]) -> Vec<Option<ReferenceError>> {
        let neighbours: Vec<&ProducerConsumer> = jobs.iter().collect();
        jobs.iter().map(|job| check_references(job, &neighbours).err()).collect()
    }

    fn judge(jobs: &str) -> Vec<Option<ReferenceError>> {
        verdicts(&jobs.split(',').map(job).collect::<Vec<_>>())
    }

    fn cycle(names: &str) -> Option<ReferenceError> {
        Some(Cycle(names.split(' ').map(String::from).collect()))
    }

    #[test]
    fn stages_may_come_in_any_order() {
        assert!(judge("summary c a, c <b setup, a, b <a, setup").iter().all(Option::is_none));
    }

    #[test]
    fn a_job_is_called_missing_only_if_nothing_else_is_wrong() {
        assert_eq!(judge("a <x, b y"), [Some(MissingUpstream("x".into())), Some(MissingAfter("y".into()))]);
        assert!(judge("a <x, b y").iter().flatten().all(ReferenceError::is_missing));
        assert!(!judge("a <x a")[0].as_ref().unwrap().is_missing());
    }

    #[test]
    fn the_job_that_is_read_needs_results() {
        let mut jobs = [job("a"), job("b <a")];
        jobs[0].spec.results = None;
        assert_eq!(verdicts(&jobs), [None, Some(NoResults("a".into()))]);
    }

    #[test]
    fn the_reader_is_the_one_that_has_started_or_is_older_or_comes_first() {
        let lost_to = |reader: &str| Some(HasReader { upstream: "a".into(), reader: reader.into() });
        let mut jobs = [job("a"), job("b <a"), job("c <a")];
        assert_eq!(verdicts(&jobs), [None, None, lost_to("b")]);
        assert_eq!(check_references(&jobs[1], &[&jobs[0], &jobs[2]]).err(), lost_to("c"));
        jobs[1].metadata.creation_timestamp = Some(now());
        jobs[2].metadata.creation_timestamp = serde_json::from_value(json!("2020-01-01T00:00:00Z")).unwrap();
        assert_eq!(verdicts(&jobs), [None, lost_to("c"), None]);
        jobs[1].status = Some(Status { start_time: Some(now()), ..Status::default() });
        assert_eq!(verdicts(&jobs), [None, None, lost_to("b")]);
    }

    #[test]
    fn a_cycle_is_the_fault_of_the_jobs_on_it() {
        assert_eq!(judge("a <a, b b"), [cycle("a a"), cycle("b b")]);
        assert_eq!(judge("a <c, b <a, c <b, d a"), [cycle("a c b a"), cycle("b a c b"), cycle("c b a c"), None]);
        assert_eq!(judge("a b, b <a"), [cycle("a b a"), cycle("b a b")]);
        assert_eq!(judge("a <b, b <a, c <a")[2], Some(HasReader { upstream: "a".into(), reader: "b".into() }));
    }

    #[test]
    fn no_job_waits_for_one_that_needs_it_to_make_room() {
        assert_eq!(judge("a, b <a, c <b a"), [None, None, Some(AfterUpstream("a".into()))]);
        assert_eq!(judge("a, b <a c, d, e <d a, c <e")[1], cycle("b c e a b"));
        let mut jobs = [job("a"), job("b <a c"), job("c a")];
        assert_eq!(verdicts(&jobs)[1], cycle("b c a b"));
        jobs[0].status = Some(Status { phase: Phase::Succeeded, ..Status::default() });
        assert_eq!(verdicts(&jobs), [None, None, None]);
    }
}
