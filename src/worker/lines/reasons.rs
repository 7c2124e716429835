//! What users are told when a command does not keep to one line per item.

use super::command::{Answered, NAME};
use crate::job::ledger::Failure;
use crate::line::LineBreak;

const SHOWN_CHARACTERS: usize = 100;
const FLUSH_ADVICE: &str =
    "have it flush each line, as stdbuf -oL, sed -u, grep --line-buffered, jq --unbuffered and mawk -W interactive do";
const ONE_LINE_ADVICE: &str = "With io: Lines, print one line per item, and all else to standard error";

pub fn not_one_line(line_break: LineBreak) -> Failure {
    Failure::new(format!(
        "the item holds {line_break}, so it is not one line for io: Lines; encode it, such as in JSON"
    ))
}

pub fn unasked(line: &[u8], answered: Option<Answered>) -> Failure {
    let line = shown(line);
    let Some(Answered { first, last, first_unconfirmed }) = answered else {
        return Failure::new(format!(
            "{NAME} printed a line that nobody asked for, before it had read an item: {line}. {ONE_LINE_ADVICE}"
        ));
    };
    // A process that was idle, and prints once it gets more input or its end, may have been one answer behind all along.
    let doubtful = first_unconfirmed.unwrap_or(first);
    Failure::new(format!(
        "{NAME} printed a line that nobody asked for, after its answer for item {last}: {line}. Its answers from item \
         {doubtful} on may be the wrong lines. {ONE_LINE_ADVICE}"
    ))
}

pub fn surplus(second: &[u8]) -> Failure {
    Failure::new(format!("{NAME} answered with more than one line; the second was {}", shown(second)))
}

pub fn skipped() -> Failure {
    Failure::new(format!("{NAME} waits for the next item, and has printed no line in answer"))
}

pub fn no_line_end(text: &[u8]) -> Failure {
    Failure::new(format!("{NAME} waits for the next item, and its answer has no line end: {}", shown(text)))
}

pub fn buffered(line: &[u8]) -> Failure {
    Failure::new(format!("{NAME} printed {} only once its input was closed; {FLUSH_ADVICE}", shown(line)))
}

pub fn first_answer_cut_short(failure: &Failure) -> Failure {
    Failure::new(format!("{}; unless it is only slow, {FLUSH_ADVICE}", failure.reason))
}

pub fn not_reading_yet() -> String {
    format!("{NAME} does not wait for input yet, and gets no item until it does or consumers.startupTimeout has passed")
}

pub fn no_answer(item: u64) -> String {
    format!("{NAME} has not answered item {item}; unless it is only slow or has skipped the item, {FLUSH_ADVICE}")
}

pub fn not_reading_on(item: u64) -> String {
    format!("{NAME} has printed a line for item {item}, which counts as its answer once it waits for the next item")
}

pub fn still_at_work(item: u64) -> String {
    format!(
        "{NAME} has not ended with its input, so its answers from item {item} on could not be checked for a line too many"
    )
}

fn shown(line: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(line.trim_ascii_end()).chars().take(SHOWN_CHARACTERS).collect::<String>())
}
