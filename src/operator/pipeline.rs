//! What a job's neighbours mean for it: when it may start, and when it may be deleted.

use kube::ResourceExt;

use super::error::Trouble;
use crate::crd::{self, Phase, ProducerConsumer, Reason, Status};
use crate::job::{FailureReason, JobRef, Snapshot};

/// Whether a change to one of the jobs can matter to the other.
pub fn are_related(one: &ProducerConsumer, other: &ProducerConsumer) -> bool {
    let names = |job: &ProducerConsumer, named: &ProducerConsumer| reads(job, named) || follows(job, named);
    names(one, other)
        || names(other, one)
        || one.spec.upstream().is_some_and(|name| other.spec.upstream() == Some(name))
}

/// The job whose results a new job is to read, if any, or else why it cannot start yet.
pub fn may_start(job: &ProducerConsumer, neighbours: &[&ProducerConsumer]) -> Result<Option<JobRef>, Trouble> {
    let references = crd::check_references(job, neighbours);
    if let Err(error) = &references
        && !error.is_missing()
    {
        return Err(Trouble { reason: Reason::BadReference, message: error.to_string() });
    }
    check_predecessors(job, neighbours)?;
    references.map_err(|error| Trouble {
        reason: Reason::JobMissing,
        message: format!("{error}. This job waits until then"),
    })?;
    let Some(name) = job.spec.upstream() else { return Ok(None) };
    let upstream = find(neighbours, name).and_then(|it| Some((it.uid()?, it.status.as_ref()?)));
    match upstream {
        Some((_, status)) if status.has_reason(Reason::StoreWiped) => {
            let message = format!("producers.fromJob names {name}, whose data is gone from ZooKeeper");
            Err(Trouble { reason: Reason::JobFailed, message })
        }
        Some((uid, status)) if status.start_time.is_some() => Ok(Some(JobRef { name: name.into(), uid })),
        _ => Err(Trouble {
            reason: Reason::WaitingForJob,
            message: format!("waiting for {name} to start (producers.fromJob)"),
        }),
    }
}

fn check_predecessors(job: &ProducerConsumer, neighbours: &[&ProducerConsumer]) -> Result<(), Trouble> {
    let (mut reason, mut awaited) = (Reason::WaitingForJob, Vec::new());
    for name in &job.spec.barrier.after {
        match find(neighbours, name).map(phase) {
            Some(Phase::Succeeded) => {}
            Some(Phase::Failed) => {
                reason = Reason::JobFailed;
                awaited.push(format!("{name}, which has failed,"));
            }
            Some(_) => awaited.push(name.clone()),
            None => {
                reason = Reason::JobMissing;
                awaited.push(format!("{name}, which does not exist,"));
            }
        }
    }
    if awaited.is_empty() {
        return Ok(());
    }
    Err(Trouble { reason, message: format!("waiting for {} to succeed (barrier.after)", awaited.join(" and ")) })
}

/// Tells of a job that has taken the name of the one whose results this one had not finished reading.
pub fn replaced_upstream(snapshot: &Snapshot, neighbours: &[&ProducerConsumer]) -> Option<Trouble> {
    let JobRef { name, uid } = snapshot.settings.upstream.as_ref().filter(|_| !snapshot.closed)?;
    find(neighbours, name).filter(|present| present.metadata.uid.as_ref() != Some(uid))?;
    let message = format!(
        "{name} was replaced while this job read its results; to read those of the new one, delete this job and apply \
         it again"
    );
    Some(Trouble { reason: Reason::JobReplaced, message })
}

/// What would be lost or left waiting if a job that has ended, and has so many `results`, were deleted.
pub fn still_needed(job: &ProducerConsumer, results: u64, neighbours: &[&ProducerConsumer]) -> Option<String> {
    let has_started = |other: &ProducerConsumer| other.status.as_ref().is_some_and(|it| it.start_time.is_some());
    let is_reading = |other: &ProducerConsumer| job.spec.results.is_some() && reads(other, job) && !has_read_all(other);
    // The first by name, so that the status does not change with the order of the cache.
    let first = |needs: &dyn Fn(&ProducerConsumer) -> bool| {
        neighbours.iter().filter(|other| needs(other)).map(|other| other.name_any()).min()
    };
    if let Some(reader) = first(&is_reading) {
        Some(format!("{reader} has read all its results"))
    } else if results > 0 {
        Some(format!("its results are taken, as by `{}`", job.address().command("results", &["--take"])))
    } else {
        let waiter = first(&|other| follows(other, job) && !has_started(other))?;
        Some(format!("{waiter}, which names it in barrier.after, has started"))
    }
}

/// A job that has failed in any other way may be reopened, and then reads on.
fn has_read_all(reader: &ProducerConsumer) -> bool {
    let has_only_dead_items = |status: &Status| status.has_reason(Reason::Failure(FailureReason::DeadItems));
    matches!(phase(reader), Phase::Draining | Phase::Succeeded)
        || reader.status.as_ref().is_some_and(has_only_dead_items)
}

fn reads(job: &ProducerConsumer, other: &ProducerConsumer) -> bool {
    job.spec.upstream().is_some_and(|name| other.metadata.name.as_deref() == Some(name))
}

fn follows(job: &ProducerConsumer, other: &ProducerConsumer) -> bool {
    other.metadata.name.as_ref().is_some_and(|name| job.spec.barrier.after.contains(name))
}

fn find<'a>(jobs: &[&'a ProducerConsumer], name: &str) -> Option<&'a ProducerConsumer> {
    jobs.iter().copied().find(|job| job.metadata.name.as_deref() == Some(name))
}

fn phase(job: &ProducerConsumer) -> Phase {
    job.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::fixtures::{job, snapshot};

    const SOURCE: &str = "{producers: {demo: {}}, consumers: {demo: {}}, results: {}}";
    const READER: &str = "{producers: {fromJob: a}, consumers: {demo: {}}}";
    const FOLLOWER: &str = "{consumers: {demo: {}}, barrier: {after: [a, b]}}";

    /// `Pending` stands for a job that has not started.
    fn named(name: &str, spec: &str, phase: Phase) -> ProducerConsumer {
        let mut job = job(spec);
        (job.metadata.name, job.metadata.uid) = (Some(name.into()), Some(format!("uid-{name}")));
        job.status = Some(Status { phase, start_time: (phase != Phase::Pending).then(crd::now), ..Status::default() });
        job
    }

    fn because(reason: Reason, mut job: ProducerConsumer) -> ProducerConsumer {
        job.status.as_mut().unwrap().explain(false, &reason.to_string(), "");
        job
    }

    #[test]
    fn a_reader_waits_until_the_job_before_it_has_data() {
        let reader = named("b", READER, Phase::Pending);
        let reason = |neighbours: &[&ProducerConsumer]| may_start(&reader, neighbours).unwrap_err().reason;
        assert_eq!(reason(&[]), Reason::JobMissing);
        assert_eq!(reason(&[&named("a", SOURCE, Phase::Pending)]), Reason::WaitingForJob);
        assert_eq!(reason(&[&because(Reason::StoreWiped, named("a", SOURCE, Phase::Failed))]), Reason::JobFailed);
        assert_eq!(reason(&[&named("a", "{consumers: {demo: {}}}", Phase::Running)]), Reason::BadReference);
        assert_eq!(
            reason(&[&named("a", SOURCE, Phase::Running), &named("c", READER, Phase::Running)]),
            Reason::BadReference
        );
        for phase in [Phase::Running, Phase::Failed, Phase::Succeeded] {
            let upstream = may_start(&reader, &[&named("a", SOURCE, phase)]);
            assert_eq!(upstream, Ok(Some(JobRef { name: "a".into(), uid: "uid-a".into() })));
        }
    }

    #[test]
    fn a_job_waits_for_each_that_it_comes_after() {
        let follower = named("c", FOLLOWER, Phase::Pending);
        let after = |a, b| may_start(&follower, &[&named("a", SOURCE, a), &named("b", SOURCE, b)]);
        assert_eq!(after(Phase::Succeeded, Phase::Succeeded), Ok(None));
        let waiting = after(Phase::Succeeded, Phase::Draining).unwrap_err();
        assert_eq!(
            (waiting.reason, waiting.message.as_str()),
            (Reason::WaitingForJob, "waiting for b to succeed (barrier.after)")
        );
        let failed = after(Phase::Failed, Phase::Running).unwrap_err();
        assert!(
            failed.reason == Reason::JobFailed && failed.message.contains("a, which has failed, and b"),
            "{failed:?}"
        );
        assert_eq!(
            may_start(&follower, &[&named("a", SOURCE, Phase::Succeeded)]).unwrap_err().reason,
            Reason::JobMissing
        );
    }

    #[test]
    fn a_namesake_does_not_stand_in_for_the_job_that_was_read() {
        let mut reading = snapshot(&job(READER));
        reading.settings.upstream = Some(JobRef { name: "a".into(), uid: "uid-a".into() });
        let mut source = named("a", SOURCE, Phase::Running);
        assert_eq!(replaced_upstream(&reading, &[&source]), None);
        source.metadata.uid = Some("new".into());
        assert!(replaced_upstream(&reading, &[&source]).unwrap().message.contains("replaced"));
        assert_eq!(replaced_upstream(&Snapshot { closed: true, ..reading }, &[&source]), None);
    }

    #[test]
    fn a_job_is_needed_for_its_results_by_its_reader_and_by_those_that_come_after() {
        let source = named("a", SOURCE, Phase::Succeeded);
        let needed_by = |other: ProducerConsumer| still_needed(&source, 0, &[&other]).is_some();
        assert_eq!(still_needed(&source, 0, &[]), None);
        assert!(still_needed(&source, 1, &[]).unwrap().contains("prodcon results a --take"));
        for phase in [Phase::Pending, Phase::Running, Phase::Suspended, Phase::Failed] {
            assert!(needed_by(named("b", READER, phase)), "{phase}");
        }
        assert!(!needed_by(named("b", READER, Phase::Draining)));
        assert!(!needed_by(because(Reason::Failure(FailureReason::DeadItems), named("b", READER, Phase::Failed))));
        assert!(needed_by(named("c", FOLLOWER, Phase::Pending)));
        assert!(!needed_by(named("c", FOLLOWER, Phase::Running)));
    }

    #[test]
    fn jobs_are_related_by_either_reference_and_by_a_common_source() {
        let [a, b, c, rival] = [("a", SOURCE), ("b", READER), ("c", FOLLOWER), ("rival", READER)]
            .map(|(name, spec)| named(name, spec, Phase::Pending));
        assert!([(&a, &b), (&b, &a), (&a, &c), (&c, &b), (&b, &rival)].iter().all(|(x, y)| are_related(x, y)));
        assert!(!are_related(&c, &rival) && !are_related(&a, &named("d", SOURCE, Phase::Pending)));
    }
}
