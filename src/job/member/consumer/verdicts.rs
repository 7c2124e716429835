//! What a failure means: by its exit code, and by the batch that it was in.

use std::collections::HashMap;

use super::Consumer;
use crate::job::ledger::{Failure, Verdict};

impl Consumer {
    /// Decides what each waiting failure means. The failures of one call are judged together, as one batch.
    pub(super) fn judge_failures(&mut self) {
        let batch_of = |serial| self.running.get(&serial).map_or(serial, |running| running.batch);
        let mut failed = HashMap::<u64, (u32, bool)>::new();
        for answer in self.answers.iter().filter(|answer| matches!(answer.verdict, Verdict::Nack(_))) {
            failed.entry(batch_of(answer.serial)).or_default().0 += 1;
        }
        let has = |codes: &[i32], failure: &Failure| failure.exit_code.is_some_and(|code| codes.contains(&code));
        for answer in &mut self.answers {
            let Verdict::Nack(failure) = &answer.verdict else { continue };
            let (among, is_told) = failed.entry(batch_of(answer.serial)).or_default();
            answer.verdict = match *among {
                _ if has(&self.summary.exit_codes.later, failure) => Verdict::Later { delay: None },
                among @ 2.. => {
                    Verdict::Split { among, failure: (!std::mem::replace(is_told, true)).then(|| failure.clone()) }
                }
                _ if has(&self.summary.exit_codes.fatal, failure) => Verdict::Reject(failure.clone()),
                _ => continue,
            };
        }
    }
}
