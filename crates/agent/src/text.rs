//! Text from a database, made safe to show.

use std::borrow::Cow;

/// Escapes whatever could move a cursor, start a line or hide other text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| matches!(c, ' '..='~') || c.escape_debug().len() == 1;
    if text.chars().all(is_plain) {
        return text.into();
    }
    let escaped = |c: char| if is_plain(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(escaped).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn controls_and_direction_marks_are_escaped_and_letters_and_quotes_are_not() {
        assert_eq!(
            super::printable("\"é\\\" \u{1b}[2J\t\n\u{9b}\u{202e}"),
            r#""é\" \u{1b}[2J\t\n\u{9b}\u{202e}"#
        );
    }
}
