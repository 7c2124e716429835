//! Numbers and lists as people read them.

/// Such as "1 pod" or "2 pods".
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Such as "a, b and 3 more".
pub fn list(items: &[impl ToString], most: usize) -> String {
    let shown = items.iter().take(most).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn size(bytes: u64) -> String {
    match [("GiB", 30), ("MiB", 20), ("KiB", 10)].into_iter().find(|(_, shift)| bytes >> shift > 0) {
        Some((unit, shift)) => format!("{} {unit}", (bytes as f64 / (1u64 << shift) as f64 * 10.0).round() / 10.0),
        None => count(bytes, "byte"),
    }
}

/// Its two largest units.
pub fn span(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!([0u64, 1].map(|pods| count(pods, "pod")), ["0 pods", "1 pod"]);
        assert_eq!([1, 1023, 1536, 16 << 20].map(size), ["1 byte", "1023 bytes", "1.5 KiB", "16 MiB"]);
        assert_eq!([2, 3].map(|most| list(&[7, 8, 9], most)), ["7, 8 and 1 more", "7, 8, 9"]);
        assert_eq!([59, 61, 7260, 90_000].map(span), ["59s", "1m 1s", "2h 1m", "1d 1h"]);
    }
}
