//! Has a private ZooKeeper log its errors and nothing else, and tells from them why it has ended.

use super::installation::HOW_TO_GET;

const LINES_SHOWN: usize = 12;

/// Apache's releases log with Logback, which without settings writes every request down.
pub const LOGBACK_FILE: &str = "logback.xml";
pub const LOGBACK_SETTINGS: &str = r#"<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender"><encoder><pattern>%m%n</pattern></encoder></appender>
  <root level="ERROR"><appender-ref ref="out"/></root>
</configuration>"#;

const OUT_OF_MEMORY: &str = "It has run out of memory, where it keeps all items and results. Lower buffer.maxBytes, \
    buffer.capacity or results.maxBytes, or set JAVA_TOOL_OPTIONS to a larger heap, such as -Xmx4g";
const KILLED: &str = "It was killed, as happens when the machine runs out of memory";

pub fn java_options() -> [String; 3] {
    [
        // Otherwise only the thread that lacks memory ends, and the server may hang.
        "-XX:+ExitOnOutOfMemoryError".into(),
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error".into(),
        format!("-Dlogback.configurationFile={LOGBACK_FILE}"),
    ]
}

/// `what` has happened, and then the cause and the log's last words.
pub fn explain(what: &str, log: &str) -> String {
    let mut lines: Vec<&str> = Vec::new();
    // Each start of the server repeats the last one's lines.
    for line in log.lines().rev().filter(|line| !is_noise(line)) {
        if lines.len() < LINES_SHOWN && !lines.contains(&line) {
            lines.insert(0, line);
        }
    }
    let causes = [
        ("OutOfMemoryError", OUT_OF_MEMORY),
        ("ended with code 137", KILLED),
        ("ClassNotFoundException", HOW_TO_GET),
        ("UnsupportedClassVersionError", HOW_TO_GET),
        ("Unable to locate a Java Runtime", HOW_TO_GET),
    ];
    let cause = causes.iter().find(|(sign, _)| log.contains(sign)).map(|(_, cause)| format!(" {cause}."));
    format!("{what}.{} It said:\n{}", cause.unwrap_or_default(), lines.join("\n"))
}

/// Stack frames, the logger's own notices, and the refusal that each client gets before it has logged in again.
fn is_noise(line: &str) -> bool {
    line.is_empty() || line.starts_with('\t') || line.starts_with("SLF4J") || line.contains("authentication scheme")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trace_does_not_hide_its_error_and_each_line_is_told_once() {
        let start = format!("SLF4J: notice\njava.io.IOException: CRC check failed\n{}ended\n", "\tat x\n".repeat(50));
        assert_eq!(explain("down", &start.repeat(3)), "down. It said:\njava.io.IOException: CRC check failed\nended");
    }
}
