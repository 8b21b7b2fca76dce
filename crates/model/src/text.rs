//! Wording shared by messages.

use std::fmt::Display;

use crate::limits;

/// Bounds text that a member wrote, and removes control characters so that it is safe in a terminal and in Postgres.
pub fn sanitize(message: &str) -> String {
    let end = message.floor_char_boundary(limits::MESSAGE_BYTES);
    let mut text: String = message[..end]
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    if end < message.len() {
        text.push_str("...");
    }
    text
}

/// "1 replica", "2 replicas".
pub fn count(n: impl Display, noun: &str) -> String {
    let n = n.to_string();
    format!("{n} {noun}{}", if n == "1" { "" } else { "s" })
}

/// "a, b, c and 4 more".
pub fn list_up_to<T: Display>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let head = items
        .by_ref()
        .take(shown)
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => head,
        more => format!("{head} and {more} more"),
    }
}

/// "; did you mean x?" for the known word nearest to `word`, or nothing if none is near.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_COMPARED: usize = 253;
    if word.len() > LONGEST_COMPARED {
        return String::new();
    }
    let word = word.to_lowercase();
    let distances = known
        .into_iter()
        .map(|k| (strsim::damerau_levenshtein(&word, &k.to_lowercase()), k));
    match distances.min() {
        Some((distance, nearest)) if distance <= (word.len() / 3).max(2) => {
            format!("; did you mean {nearest}?")
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_is_cut_on_a_character_and_loses_its_escapes() {
        let text = sanitize(&format!("\u{1b}[2J\0{}", "é".repeat(600)));
        assert!(text.starts_with(" [2J é") && text.ends_with("é..."));
        assert!(text.len() <= limits::MESSAGE_BYTES + 3);
    }

    #[test]
    fn only_a_near_word_is_suggested() {
        assert_eq!(
            suggestion("replcas", ["replicas", "selector"]),
            "; did you mean replicas?"
        );
        assert_eq!(suggestion("colour", ["replicas", "selector"]), "");
    }
}
