//! What is wrong with one field of a resource.

use std::fmt;

#[derive(Debug)]
pub struct Problem {
    /// A path such as `spec.consumers.command[1]`. Empty for the resource as a whole.
    pub field: String,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}
