//! Shares out what the faults of one pod excuse.

use crate::history::{Event, What};

/// A fault still has effects while this many, itself included, are the pod's latest.
const LASTING: usize = 3;

pub struct Allowance {
    /// The line of each fault, and how much more it excuses.
    faults: Vec<(usize, usize)>,
}

impl Allowance {
    pub fn new(history: &[Event], pod: &str, each: usize) -> Self {
        let faults = history.iter().enumerate().filter(|(_, it)| it.pod == pod && matches!(it.what, What::Harmed));
        Self { faults: faults.map(|(line, _)| (line, each)).collect() }
    }

    /// Charges something that came about between two lines to the oldest fault that can have caused it, if any is left.
    pub fn excuses(&mut self, from: usize, to: usize) -> bool {
        let oldest = self.faults.partition_point(|(line, _)| *line < from).saturating_sub(LASTING);
        let mut causes = self.faults[oldest..].iter_mut().take_while(|(line, _)| *line < to);
        causes.find(|(_, left)| *left > 0).map(|(_, left)| *left -= 1).is_some()
    }
}
