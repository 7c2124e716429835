//! The stored bytes.

use super::*;
use crate::job::JobRef;

/// A job with every kind of record. `format-1.txt` has the same job as release 0.1.0 stored it.
fn history() -> (Vec<u8>, World) {
    let mut world = with_items(Settings { permits: Some(2), semaphore: Some("gpu".into()), ..settings() }, 4);
    let (mut lost, mut pod) = (consumer(1), consumer(2));
    let before_opening = encode(&world.ledger);
    world.claim(&mut lost, 1);
    world.lose(&mut lost);
    let claims = world.claim(&mut pod, 2);
    let failure = Failure { exit_code: Some(2), stderr: "oops".into(), ..Failure::new("bad") };
    world.answer(&mut pod, &claims[1], Verdict::Reject(failure));
    let writer = Writer { source: Source::Put(1), epoch: 9 };
    world.manage(Request::Cursor { writer: writer.clone(), action: CursorAction::Take });
    world.manage(Request::Put(Put {
        items: ["a".into()].into(),
        lines: false,
        writer: Some(writer),
        sequence: Some(0),
    }));
    (before_opening, world)
}

fn hex(data: &[u8]) -> String {
    data.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(line: &str) -> Vec<u8> {
    let text = line.rsplit(' ').next().unwrap();
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

/// A change that only adds fields may rewrite the file. Any other needs a new format and a migration.
#[test]
fn the_stored_format_is_format_2() {
    let (before_opening, world) = history();
    let (mut with_results, mut pod) = (with_items(Settings { results: Some(9999), ..settings() }, 3), consumer(1));
    with_results.ledger.settings.upstream = Some(JobRef { name: "before".into(), uid: "b".into() });
    let reader = Reader::Job(JobRef { name: "after".into(), uid: "a".into() });
    with_results.manage(Request::BecomeReader { reader, gone: None });
    let claims = with_results.claim(&mut pod, 2);
    let entry = |id, size| vec![Entry { id, fate: Fate::Consumed, item: "item".into(), result: vec![7; size].into() }];
    pod.report.results.extend(pod.identity.id, entry(1, 5000));
    pod.report.results.extend(pod.identity.id, entry(2, 1));
    with_results.answer(&mut pod, &claims[0], Verdict::Ack);

    let mut stored = format!("Ledger {}\nLedger {}\n", hex(&before_opening), hex(&encode(&world.ledger)));
    stored.extend(world.nodes.iter().map(|(key, data)| format!("{key:?} {}\n", hex(data))));
    stored += &format!("Ledger {}\n", hex(&encode(&with_results.ledger)));
    for key in [Key::Segment(0), Key::Member(MemberId(1)), Key::Report(MemberId(1))] {
        stored += &format!("{key:?} {}\n", hex(&with_results.nodes[&key]));
    }
    assert_eq!(stored, include_str!("format-2.txt"), "\n{stored}");
}

#[test]
fn format_1_reads_as_the_same_job() {
    let old: Vec<Vec<u8>> = include_str!("format-1.txt").lines().map(unhex).collect();
    let (before_opening, world) = history();
    assert_eq!(Ledger::decode(&old[0]).unwrap().barrier, Ledger::decode(&before_opening).unwrap().barrier);
    let (ledger, new) = (Ledger::decode(&old[1]).unwrap(), &world.ledger);
    assert!(ledger.needs_migration() && !new.needs_migration());
    assert_eq!((&ledger.settings, ledger.counts, ledger.bytes), (&new.settings, new.counts, new.bytes));
    assert_eq!(ledger.lanes, new.lanes);

    let chunk = |lane, number| Key::Chunk(ChunkId { lane, number });
    let summary = |node: Node| match node {
        Node::Chunk(chunk) => {
            format!("{:?}", chunk.items.iter().map(|it| (it.id, &it.data, &it.history)).collect::<Vec<_>>())
        }
        Node::Dead(item) => format!("{:?}", (item.id, item.data, item.history)),
        Node::Member(it) => format!(
            "{:?}",
            (it.identity, it.life, it.started, it.claims.values().map(|it| it.place).collect::<Vec<_>>())
        ),
        Node::Journal(it) => {
            format!("{:?}", (it.notices.iter().map(|it| (it.number, it.kind, &it.pod)).collect::<Vec<_>>(), it.lost))
        }
        other => format!("{other:?}"),
    };
    let keys = [
        chunk(Lane::Fresh, 0),
        chunk(Lane::Fresh, 1),
        chunk(Lane::Returned, 0),
        Key::Dead(2),
        Key::Member(MemberId(2)),
        Key::Alive(MemberId(2)),
        Key::Lost(MemberId(1)),
        Key::Cursor(Source::Put(1)),
        Key::Journal,
    ];
    for (key, data) in keys.iter().zip(&old[2..]) {
        assert_eq!(summary(Node::decode(key, data).unwrap()), summary(world.node(key).unwrap()), "{key:?}");
    }
}

#[test]
fn older_releases_are_shut_out_only_from_the_first_commit_that_they_would_spoil() {
    let mut world = with_items(settings(), 1);
    assert_eq!(world.ledger.oldest_writer, FIRST_WRITER);
    // The leader's clock has jumped, so only the ledger knows the job's time.
    let context = Context { wall_clock: 3_600_000, ..Context::at(world.now) };
    let after_jump = plan(&world.view(), &context, &[(RequestId(0), &Request::Close)]).unwrap();
    assert!(world.store(&after_jump));
    world.manage(Request::Configure(Settings { capacity: 7, ..settings() }));
    assert_eq!(world.ledger.oldest_writer, WRITER);
}

#[test]
fn later_fields_are_skipped_unless_their_writer_forbids_it() {
    #[derive(minicbor::Encode)]
    struct Later(#[n(0)] u64, #[n(1)] Vec<Mark>, #[n(5)] &'static str);
    let node = Node::decode(&Key::Cursor(Source::Producer(0)), &encode(&Later(7, Vec::new(), "new")));
    assert_eq!(node, Ok(Node::Cursor(Cursor { epoch: 7, marks: Vec::new() })));

    let ledger = Ledger { oldest_writer: WRITER + 1, ..Ledger::new(settings(), 0) };
    assert_eq!(Ledger::decode(&encode(&ledger)), Err(FormatError::NewerWriter));
    assert_eq!(Ledger::decode(&[3, 0]), Err(FormatError::Unknown(3)));
    assert_eq!(Ledger::decode(&[2, 0]), Err(FormatError::Damaged));
}
