//! Items in work and in backoff, in words.

use std::fmt;

use super::text::inert;
use crate::job::items::OpenItem;
use crate::words::span;

/// How long it has been in work, or has yet to wait.
pub fn timing(item: &OpenItem) -> String {
    match (item.age_seconds, item.due_in_seconds) {
        (Some(age), _) => span(age),
        (_, Some(0)) => "due".into(),
        (_, Some(left)) => format!("due in {}", span(left)),
        (None, None) => "-".into(),
    }
}

pub struct Table<'a>(pub &'a [OpenItem]);

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pod = |item: &OpenItem| item.pod.as_deref().map_or("(backoff)".into(), inert);
        let width = self.0.iter().map(|item| pod(item).len()).max().unwrap_or(0);
        writeln!(f, "{:>8}  {:width$}  ATTEMPT  {:13}  ITEM", "ID", "POD", "AGE")?;
        for item in self.0 {
            let (id, attempt, text) = (item.id, item.attempt, inert(&item.payload.to_string()));
            writeln!(f, "{id:>8}  {:width$}  {attempt:>7}  {:13}  {text}", pod(item), timing(item))?;
        }
        Ok(())
    }
}
