//! Writing a request's JSON, piece by piece.

use crate::json;

/// Every field that [`adjustable_fields`](super::adjustable_fields) can drop or rename.
pub const ADJUSTABLE_FIELDS: [&str; 7] =
    ["seed", "random_seed", "stream", "stream_options", "transforms", "max_tokens", "max_completion_tokens"];

/// Appends `prefix` as it is, and `value` as a JSON string.
pub(super) fn put(out: &mut Vec<u8>, prefix: &str, value: &str) {
    out.extend(prefix.bytes());
    json::write(out, value);
}

/// Appends a further field to an object. `value` is JSON text.
pub(super) fn put_field(out: &mut Vec<u8>, name: &str, value: &str) {
    put(out, ",", name);
    out.push(b':');
    out.extend(value.bytes());
}

/// A JSON array that is being written.
pub(super) struct List<'a> {
    pub out: &'a mut Vec<u8>,
    pub first: bool,
}

impl List<'_> {
    /// Where to write the next item.
    pub fn item(&mut self) -> &mut Vec<u8> {
        self.out.extend((!std::mem::take(&mut self.first)).then_some(b','));
        self.out
    }
}
