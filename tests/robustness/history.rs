//! What the commands record: a line per event, `POD/PID VERB WORDS`, appended to one file.
//!
//! But for the rate limit, the file's order is the only clock. Each command writes `start` after its work has begun and `end` before it is
//! over, so two items that overlap in the file overlapped in fact.

pub const FILE: &str = "history";

/// The nth item of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub producer: u32,
    pub number: u64,
}

/// An item's text: its name, and after `@` the process whose result it is a line of, if any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line<'a> {
    pub name: Name,
    pub maker: &'a str,
}

#[derive(Debug)]
pub struct Event<'a> {
    pub pod: &'a str,
    pub process: &'a str,
    pub what: What<'a>,
}

#[derive(Debug)]
pub enum What<'a> {
    /// The test is about to start the last pod of the gang.
    Gang,
    /// A command has begun.
    Up,
    /// A producer was told that all its items below this one are stored.
    Accepted(Name),
    /// A producer has made all its items, which are those below this one.
    Total(Name),
    /// A consumer is about to claim.
    Ask,
    /// It has begun work on these items, each with the id that it was given.
    Start(Vec<(u64, Line<'a>)>),
    /// The time of the start that follows, in seconds on the machine's monotonic clock.
    Clock(f64),
    /// It is still at work on them.
    Tick,
    /// A detached child of the command is running.
    Child,
    /// It has done them, and has not yet said so.
    End,
    /// It was told that these ids count as consumed.
    Acked(Vec<u64>),
    /// It was told that its work on these ids does not count.
    Refused(Vec<u64>),
    /// The test is about to strike the pod, or ZooKeeper.
    Harmed,
    /// The test is about to freeze the whole pod.
    Frozen,
    /// The pod has had time to learn what it missed.
    Thawed,
}

pub fn parse(text: &str) -> Vec<Event<'_>> {
    text.lines().map(|line| event(line.trim()).unwrap_or_else(|| panic!("cannot read {line:?}"))).collect()
}

fn event(line: &str) -> Option<Event<'_>> {
    let mut words = line.split(' ');
    let process = words.next()?;
    let what = match words.next()? {
        "gang" => What::Gang,
        "up" => What::Up,
        "accepted" => What::Accepted(name(words.next()?)?),
        "total" => What::Total(name(words.next()?)?),
        "ask" => What::Ask,
        "start" => What::Start(words.map(item).collect::<Option<_>>()?),
        "clock" => What::Clock(words.next()?.parse().ok()?),
        "tick" => What::Tick,
        "child" => What::Child,
        "end" => What::End,
        "acked" => What::Acked(words.map(|id| id.parse().ok()).collect::<Option<_>>()?),
        "refused" => What::Refused(words.map(|id| id.parse().ok()).collect::<Option<_>>()?),
        "harmed" => What::Harmed,
        "frozen" => What::Frozen,
        "thawed" => What::Thawed,
        _ => return None,
    };
    Some(Event { pod: process.split('/').next()?, process, what })
}

fn item(word: &str) -> Option<(u64, Line<'_>)> {
    let (id, item) = word.split_once(':')?;
    Some((id.parse().ok()?, line(item)?))
}

pub fn line(word: &str) -> Option<Line<'_>> {
    let (item, maker) = word.split_once('@').unwrap_or((word, ""));
    Some(Line { name: name(item)?, maker })
}

fn name(word: &str) -> Option<Name> {
    let (producer, number) = word.split_once('-')?;
    Some(Name { producer: producer.parse().ok()?, number: number.parse().ok()? })
}
