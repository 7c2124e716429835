//! A consumer's command, and how an item gets into it and stays data. All of it is pure.
//!
//! [`judge`] refuses a command in which some program would read the item as code. A [`Template`] fills an accepted
//! command with an item, and refuses an item that would be read as an option.

mod columns;
mod fields;
mod judge;
mod options;
mod programs;
mod script_text;
mod template;
#[cfg(test)]
mod tests;
mod word;

pub use columns::check_columns;
pub use judge::{UnsafeCommand, judge};
pub use template::{Template, UnsafeItem, Values};
pub use word::column_key;
