//! Helpers that word the messages which users read: counts, lists and suggestions.

use std::fmt::Display;

use crate::limits;

/// Shortens text that a member cluster or a user wrote, and replaces its control characters with
/// spaces, so that it is safe in a terminal and in Postgres.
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

/// Writes a number with its noun, such as "1 replica" or "2 replicas".
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let plural = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// Lists the first `shown` items and counts the rest, as in "a, b, c and 4 more".
pub fn list_up_to<T: Display>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items
        .by_ref()
        .take(shown)
        .map(|item| item.to_string())
        .collect();
    let first = first.join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Returns "; did you mean x?" for the known word that is nearest to `word`, or an empty string if
/// none is near.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_WORD_BYTES: usize = 253;
    if word.len() > MAX_WORD_BYTES {
        return String::new();
    }
    let word = word.to_lowercase();
    let max_distance = (word.len() / 3).max(2);
    let distance_to = |other: &str| strsim::damerau_levenshtein(&word, &other.to_lowercase());
    let nearest = known
        .into_iter()
        .map(|other| (distance_to(other), other))
        .min();
    match nearest {
        Some((distance, nearest)) if distance <= max_distance => {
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
