//! Commands that start once per worker, and answer each line with a line.

use serde_json::{Value, json};

use crate::script::{Script, seq};
use crate::{Ran, STEADY, assert_succeeded, rig, sorted};

const RESULTS: &str = "results: {}";
const ONCE: &str = "retry: {maxAttempts: 1}";

fn program(command: &Value) -> String {
    format!("consumers: {{io: Lines, command: {command}}}")
}

fn lines(script: &str, more: &str) -> String {
    format!("consumers: {{io: Lines, command: [bash, -c, {}], {more}}}", Value::from(script))
}

fn numbers(items: impl IntoIterator<Item = u32>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

#[tokio::test]
async fn each_worker_starts_once_and_python_needs_no_flush() {
    let script = "import os, sys\nopen('starts', 'a').write(os.environ['PRODCON_SLOT'] + '\\n')\n\
        while len(open('starts').read()) < 6: pass\n\
        for line in sys.stdin: print(int(line) * 2)\nprint('bye', file=sys.stderr)";
    let consumers = format!("consumers: {{io: Lines, workers: 3, command: [python3, -c, {}]}}", Value::from(script));
    let run = Script::new(&[STEADY, &seq(300), &consumers, RESULTS]).await;
    let ran = run.run("$RUN").await.ok();
    assert_eq!(ran.stdout, numbers((1..=300).map(|item| item * 2)));
    assert_eq!(sorted(run.read("starts").lines()), sorted(0..3));
    assert_eq!(ran.stderr.matches("bye\n").count(), 3);
}

#[tokio::test]
async fn large_items_pass_through_cat_and_one_that_is_not_one_line_is_dead() {
    let items = r"a\0two\nlines\0%0200000d\0b\r\0c\342\200\250d\0e\302\205f\0z";
    let producer = format!("producers: {{delimiter: Nul, command: [printf, '{items}', '7']}}");
    let run = Script::new(&[STEADY, &producer, "consumers: {io: Lines, command: [cat]}"]).await;
    let ran = run.run("$RUN").await.fails_saying("4 of 7 items are dead").fails_saying("so it is not one line");
    assert!(ran.stdout == format!("a\n{}7\nz\n", "0".repeat(199_999)));
}

#[tokio::test]
async fn programs_of_every_kind_get_their_items_and_answer_them() {
    let node =
        "require('readline').createInterface({input: process.stdin}).on('line', x => setImmediate(console.log, x))";
    let threads = "import sys, concurrent.futures as f\npool = f.ThreadPoolExecutor(1)\n\
        for x in sys.stdin: pool.submit(print, int(x))";
    let select = "import os, select\nwhile select.select([0], [], [], 9) and os.write(1, os.read(0, 99)): pass";
    let poll =
        "import os, select\np = select.poll(); p.register(0)\nwhile p.poll() and os.write(1, os.read(0, 99)): pass";
    let runs = [
        json!(["sh", "-c", "while read -r x; do /bin/echo $x; done"]),
        json!(["sh", "-c", "sleep 999 >/dev/null 2>&1 & cat; kill $!"]),
        json!(["sh", "-c", "cat | sed -u '' | while read -r x; do sleep 0.01; echo $x; done"]),
        json!(["head", "-n1"]),
        json!(["mawk", "-W", "interactive", "{print}"]),
        json!(["jq", "--unbuffered", "."]),
        json!(["node", "-e", node]),
        json!(["python3", "-c", threads]),
        json!(["python3", "-c", select]),
        json!(["python3", "-c", poll]),
    ];
    for command in runs {
        let run = Script::new(&[STEADY, &seq(20), &program(&command), RESULTS, ONCE]).await;
        assert_eq!(run.run("$RUN").await.ok().stdout, numbers(1..=20), "{command}");
    }
}

#[tokio::test]
async fn a_line_before_the_answer_fails_that_attempt_and_is_no_result() {
    let shell = "while read -r x; do [ $x != 3 ] || [ -e loaded ] || { echo Loading…; touch loaded; sleep 0.3; }; echo $x; done";
    // It has a thread that waits, as numpy has, and it waits for a socket, as a download does.
    let python = "import os, socket, sys, threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()\n\
        for x in map(int, sys.stdin):\n  if x == 3 and not os.path.exists('loaded'):\n    \
        print('Loading…'); open('loaded', 'w'); a, b = socket.socketpair(); a.settimeout(0.3)\n    \
        try: a.recv(1)\n    except OSError: pass\n  print(x)";
    let error =
        "while read -r x; do [ $x != 3 ] || [ -e loaded ] || { echo No model; touch loaded; exit 1; }; echo $x; done";
    for command in [
        json!(["sh", "-c", shell]),
        json!(["sh", "-c", format!("cat | {shell}")]),
        json!(["python3", "-c", python]),
        json!(["sh", "-c", error]),
    ] {
        let run = Script::new(&[STEADY, &seq(3), &program(&command), RESULTS, "retry: {backoff: 10ms}"]).await;
        assert_eq!(run.run("$RUN").await.ok().stdout, numbers(1..=3), "{command}");
    }
}

#[tokio::test]
async fn a_late_line_fails_the_job_and_names_the_first_doubtful_item() {
    // Each reads on while it works, and gives its true answer for item 3 only with the next item or the input's end.
    let node = "let late = ''; require('readline').createInterface({input: process.stdin})\
        .on('line', x => { if (x == 3) { late = setInterval(() => {}, 1e6); x = 'Loading…' } \
        else if (late) x = '3\\n' + x; console.log(x) }).on('close', () => { clearInterval(late); console.log(3) })";
    let shell = "while read -r x; do case $x in 3) sleep 999 & echo Loading…;; 4) printf '3\\n4\\n';; *) echo $x;; esac; done; \
        echo 3; kill $!";
    for (command, items, doubtful) in [
        (json!(["sh", "-c", shell]), 3, "from item 3 on"),
        (json!(["sh", "-c", shell]), 4, "from item 3 on"),
        // Node's own threads may have been at work after an earlier answer.
        (json!(["node", "-e", node]), 3, "on may be the wrong lines"),
        (json!(["node", "-e", node]), 4, "on may be the wrong lines"),
        (json!(["mawk", "-W", "interactive", "{print last; last = $0} END {print last}"]), 3, "from item 1 on"),
    ] {
        let run = Script::new(&[STEADY, &seq(items), &program(&command), RESULTS]).await;
        run.run("$RUN").await.fails_saying("after its answer for item 3").fails_saying(doubtful);
    }
}

#[tokio::test]
async fn a_command_that_waits_for_input_and_has_not_answered_has_failed() {
    let skipped = "waits for the next item, and has printed no line in answer";
    let node = "require('readline').createInterface({input: process.stdin})\
        .on('line', x => x == 2 ? console.error('no two') : console.log(x))";
    for (command, reason, stderr) in [
        (json!(["jq", "--unbuffered", "if . == 2 then error(\"no two\") else . end"]), skipped, "no two"),
        (json!(["node", "-e", node]), skipped, "no two"),
        (json!(["sh", "-c", "cat | grep --line-buffered -v 2"]), skipped, ""),
        (json!(["sh", "-c", "while read x; do printf $x; [ $x = 2 ] || echo; done"]), "has no line end: \"2\"", ""),
    ] {
        let (rig, _server) = rig(&[STEADY, &seq(3), &program(&command), RESULTS, ONCE]).await;
        let _pods = [rig.producer(0), rig.consumer(0)];
        let ran = Ran::of(rig.prodcon("results").args(["--follow", "-o", "json"])).await.fails_saying("1 of 3");
        let entries: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!([&entries[0]["result"], &entries[2]["result"]], ["1\n", "3\n"], "{command}");
        let failure = |field: &str| entries[1]["failure"][field].as_str().unwrap();
        assert!(failure("reason").contains(reason) && failure("stderr").contains(stderr), "{}", entries[1]);
    }
}

#[tokio::test]
async fn a_command_that_does_not_flush_fails_the_job_with_what_to_try() {
    for command in [json!(["mawk", "{print}"]), json!(["sh", "-c", "cat | sed s/a/b/"])] {
        let run = Script::new(&[STEADY, &seq(3), &program(&command), RESULTS]).await;
        run.run("$RUN").await.fails_saying("printed \"1\" only once its input was closed; have it flush each line");
    }
}

#[tokio::test]
async fn a_process_that_does_not_read_yet_takes_no_item_and_no_permit() {
    let script = "[ $PRODCON_SLOT = 2 ] || until [ -e never ]; do sleep 0.05; done; exec cat";
    for script in [script.to_owned(), format!("cat | {{ {script}; }}")] {
        let consumers = lines(&script, "workers: 3");
        let (rig, _server) = rig(&[STEADY, &seq(20), &consumers, "semaphore: {permits: 1}"]).await;
        let _pods = [rig.producer(0), rig.consumer(0)];
        assert_succeeded(&rig.ended().await, 20);
    }
}

#[tokio::test]
async fn a_command_that_polls_for_input_gets_it_after_the_startup_timeout() {
    let script = "while :; do until read -t 0; do sleep 0.01; done; read -r x || exit 0; echo $x; done";
    let run = Script::new(&[STEADY, &seq(3), &lines(script, "startupTimeout: 0s"), RESULTS]).await;
    assert_eq!(run.run("$RUN").await.ok().stdout, numbers(1..=3));
}

#[tokio::test]
async fn a_poison_item_costs_the_others_no_attempt() {
    let script = r#"while read -r x; do case $x in
        3) echo broken >&2; exit 9;; 5) sleep 999;; 7) printf '%s\n' extra$'\n'$x | cat;; 8) echo $x; exit;; 9) exit 65;;
        *) echo $x;; esac; done"#;
    let retry = "retry: {maxAttempts: 1, fatalExitCodes: [65]}";
    let (rig, _server) = rig(&[STEADY, &seq(12), &lines(script, "timeout: 5s, tagLogs: true"), RESULTS, retry]).await;
    let pods = [rig.producer(0), rig.consumer(0)];
    let ran = Ran::of(rig.prodcon("results").args(["--follow", "-o", "json"])).await.fails_saying("4 of 12");
    for entry in ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let reason = entry["failure"]["reason"].as_str().unwrap_or_default();
        match entry["id"].as_u64().unwrap() {
            3 => assert_eq!(entry["failure"], json!({"reason": "exit code 9", "exitCode": 9, "stderr": "broken"})),
            5 => assert_eq!(reason, "timed out after 5s"),
            7 => assert!(reason.contains("more than one line"), "{entry}"),
            9 => assert_eq!(reason, "exit code 65"),
            id => assert_eq!(entry["result"], format!("{id}\n")),
        }
    }
    assert!(pods[1].log().contains("item=3 attempt=1 broken\n"), "{}", pods[1].log());
}

#[tokio::test]
async fn a_line_before_the_first_item_is_never_an_answer() {
    let run = Script::new(&[STEADY, &seq(5), &lines("echo ready; exec cat", ""), RESULTS]).await;
    assert_eq!(run.run("$RUN").await.fails_saying(r#"before it had read an item: "ready""#).stdout, "");
}

#[tokio::test]
async fn the_log_and_the_status_name_an_item_that_may_have_been_skipped() {
    let script = "while read -r x; do if [ $x = 2 ]; then { until [ -e go ]; do sleep 0.05; done; echo $x; } & else echo $x; fi; done";
    let (rig, _server) = rig(&[STEADY, &seq(3), &lines(script, ""), RESULTS]).await;
    let pods = [rig.producer(0), rig.consumer(0)];
    let words = "has not answered item 2";
    rig.until("word of the silence", |job| job.notices.iter().any(|notice| notice.message.contains(words))).await;
    let status = Ran::of(&mut rig.prodcon("status")).await.ok().stdout;
    assert!(status.lines().any(|line| line.starts_with("Phase") && line.contains(words)), "{status}");
    assert!(pods[1].log().contains(words));
    rig.touch("go");
    let job = rig.ended().await;
    assert_succeeded(&job, 3);
    assert!(job.members.iter().all(|member| !member.unanswered));
}

#[tokio::test]
async fn a_slow_start_is_no_timeout_and_a_failed_one_is_not_the_items_fault() {
    let run =
        Script::new(&[STEADY, &seq(1), &lines("sleep 0.5; exec cat", "timeout: 100ms"), "retry: {maxAttempts: 1}"])
            .await;
    assert_eq!(run.run("$RUN").await.ok().stdout, "1\n");

    let broken = lines("echo start >>starts; echo no model >&2; exit 4", "workers: 8");
    let run = Script::new(&[STEADY, &seq(20), &broken, "retry: {backoff: 10ms}"]).await;
    let ran = run.run("$RUN -o json").await.fails_saying("exit code 4, before it had read an item: no model");
    let status: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((&status["dead"], &status["conditions"][2]["reason"]), (&json!(0), &json!("ConsumerFailed")));
}
