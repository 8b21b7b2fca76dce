//! Finds the structure of JSON text byte by byte, with no recursion and without decoding it.

/// Tracks the nesting of JSON text that is fed to it one byte at a time.
#[derive(Default)]
pub(super) struct Scanner {
    /// How many maps and lists are open.
    pub depth: usize,
    in_string: bool,
    /// The last byte was a backslash that escapes the next.
    is_escaped: bool,
}

impl Scanner {
    /// Takes the next byte, and says whether it is outside any string.
    #[inline]
    pub fn is_structural(&mut self, byte: u8) -> bool {
        if self.in_string {
            self.in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return false;
        }
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        true
    }
}

/// The depth inside the list object, inside its `items` array, and inside one item.
const IN_LIST: usize = 1;
const IN_ITEMS: usize = 2;
const IN_ITEM: usize = 3;

/// Takes the items out of a Kubernetes list as it arrives, so that only one is ever held.
#[derive(Default)]
pub(crate) struct ListSplitter {
    scanner: Scanner,
    /// The scanner is inside `items`, which is the only array at the top of a Kubernetes list.
    in_items: bool,
    /// The part of an item that came in earlier chunks.
    item: Vec<u8>,
    /// The list without its items.
    pub envelope: Vec<u8>,
}

impl ListSplitter {
    /// Takes the next chunk of the list, and calls `on_item` with each item that it completes.
    pub fn feed(&mut self, chunk: &[u8], mut on_item: impl FnMut(&[u8])) {
        let mut item_start = 0;
        for (index, &byte) in chunk.iter().enumerate() {
            let before = self.scanner.depth;
            self.scanner.is_structural(byte);
            match (self.in_items, before, self.scanner.depth) {
                (false, _, after) => {
                    self.in_items = before == IN_LIST && after == IN_ITEMS && byte == b'[';
                    self.envelope.push(byte);
                }
                (true, IN_ITEMS, IN_LIST) => {
                    self.in_items = false;
                    self.envelope.push(byte);
                }
                (true, IN_ITEMS, IN_ITEM) => item_start = index,
                (true, IN_ITEM, IN_ITEMS) => {
                    self.item.extend(&chunk[item_start..=index]);
                    on_item(&self.item);
                    self.item.clear();
                }
                _ => {}
            }
        }
        if self.in_items && self.scanner.depth >= IN_ITEM {
            self.item.extend(&chunk[item_start..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_split_the_same_wherever_its_chunks_end() {
        let items = [r#"{"a":"}\\","b":[{}]}"#, r#"{"c":"\"]"}"#];
        let list = format!(
            r#"{{"items":[{}],"metadata":{{"x":{{"y":[1]}}}}}}"#,
            items.join(", ")
        );
        for size in 1..=list.len() {
            let mut splitter = ListSplitter::default();
            let mut found = Vec::new();
            for chunk in list.as_bytes().chunks(size) {
                splitter.feed(chunk, |item| {
                    found.push(String::from_utf8(item.to_vec()).unwrap());
                });
            }
            assert_eq!(found, items);
            assert_eq!(
                splitter.envelope,
                br#"{"items":[],"metadata":{"x":{"y":[1]}}}"#
            );
        }
    }
}
