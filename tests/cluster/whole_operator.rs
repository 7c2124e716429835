//! Commands while the operator is away.

use crate::commands::DOOMED;
use crate::dashboard::Dashboard;
use crate::harness::*;
use crate::sandbox::Sandbox;

/// Brings the operator back on drop.
struct NoOperator;

impl NoOperator {
    fn begin() -> Self {
        kubectl(SYSTEM, "scale deployment prodcon-operator --replicas 0").ok();
        ready_pods(SYSTEM, OPERATOR, 0);
        Self
    }
}

impl Drop for NoOperator {
    fn drop(&mut self) {
        kubectl(SYSTEM, "scale deployment prodcon-operator --replicas 1");
    }
}

#[test]
fn wait_does_not_take_an_old_failure_for_the_end_while_the_operator_is_away() {
    let sandbox = Sandbox::alone("unreported");
    sandbox.start("job", DOOMED).fails("DeadItems");
    let away = NoOperator::begin();
    assert!(sandbox.prodcon("dead job drop", "").stderr.contains("has not reported"));
    let waited = sandbox.prodcon("wait job --timeout 1s", "");
    assert!(waited.code == Some(124) && !waited.stderr.contains("Failed"), "{waited:?}");
    Dashboard::start(&["-n", &sandbox.name]).serves("/jobs/job", &["s ago: the operator has not reported"]);
    drop(away);
    sandbox.prodcon("wait job", "").ok();
}
