//! A job that reads another.

use super::*;

const RELAY: Writer = Writer { source: Source::Producer(0), epoch: 7 };

fn cursor(action: CursorAction) -> Request {
    Request::Cursor { writer: RELAY, action }
}

fn set_upstream(world: &mut World, outcome: Option<Outcome>, unread: u64) {
    let results = ResultLog { count: unread, taken: Taken { items: 5, ..Taken::default() }, ..ResultLog::default() };
    let ledger = Ledger { outcome, results, ..Ledger::new(settings(), 0) };
    world.nodes.insert(Key::Upstream("up".into()), encode(&ledger));
}

fn reader() -> World {
    let upstream = Some(JobRef { name: "up".into(), uid: "up".into() });
    let mut world = World::new(Settings { producers: Some(1), upstream, ..settings() });
    world.manage(cursor(CursorAction::Take));
    world
}

#[test]
fn the_input_cannot_end_once_the_upstream_job_is_reopened() {
    for (outcome, unread) in [(None, 0), (Some(Outcome::Succeeded), 1)] {
        let mut world = reader();
        set_upstream(&mut world, outcome, unread);
        assert_eq!(world.manage(cursor(CursorAction::Finish)), Some(Reply::Refused(Refusal::UpstreamReopened)));
        assert_eq!(world.ledger.outcome, None);
    }
}

#[test]
fn an_input_that_has_ended_goes_on_from_the_last_line_that_was_taken() {
    let mut world = reader();
    set_upstream(&mut world, Some(Outcome::Succeeded), 0);
    world.manage(cursor(CursorAction::Finish));
    world.manage(Request::FollowUpstream);
    assert_eq!(world.ledger.outcome, Some(Outcome::Succeeded));

    set_upstream(&mut world, None, 0);
    world.manage(Request::FollowUpstream);
    assert_eq!((&world.ledger.outcome, world.ledger.closed), (&None, false));
    std::assert_matches!(world.manage(cursor(CursorAction::Take)), Some(Reply::Cursor(it)) if it.last().count == 5);
}

#[test]
fn a_dead_put_is_stored_once_however_often_it_is_made() {
    let mut world = reader();
    let put = DeadPut { data: "a\rb\r".into(), failure: Failure::new("no list"), writer: RELAY, next: 3 };
    for _ in 0..2 {
        assert_eq!(world.manage(Request::PutDead(put.clone())), Some(Reply::Done));
    }
    let counts = world.ledger.counts;
    assert_eq!((counts.produced, counts.dead, counts.depth(), world.ledger.bytes), (1, 1, 0, 4));
    std::assert_matches!(world.manage(cursor(CursorAction::Read)), Some(Reply::Cursor(it)) if it.last().count == 3);
}

#[test]
fn a_dead_put_enters_the_results_only_once_the_older_items_have_left_the_buffer() {
    let (mut world, mut pod) = (reader(), consumer(1));
    world.ledger.settings.results = Some(9999);
    world.manage(Request::Put(Put { items: ["a".into()].into(), lines: true, writer: Some(RELAY), sequence: Some(0) }));
    let put = DeadPut { data: "a\rb\r".into(), failure: Failure::new("no list"), writer: RELAY, next: 2 };
    assert_eq!(world.manage(Request::PutDead(put.clone())), None);
    assert_eq!(ids(&world.claim(&mut pod, 1)), [1]);
    assert_eq!(world.manage(Request::PutDead(put)), Some(Reply::Done));
}
