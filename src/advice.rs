//! The commands that prodcon advises. Each can be pasted into a shell, and reaches the job that it is about.

use std::fmt::Write;
use std::path::Path;

use crate::words::steers_terminal;

/// Where jobs are, as the options that lead a command there.
#[derive(Clone, Debug)]
pub enum Place {
    /// `access` chooses the cluster. The operator's is empty, since it cannot know what its users call theirs.
    Cluster { namespace: String, access: Options },
    /// The user's private runs.
    Private,
    /// The runs in the user's own ZooKeeper.
    ZooKeeper(Options),
}

/// Quoted options, each with a space before it.
#[derive(Clone, Debug, Default)]
pub struct Options(String);

impl Options {
    pub fn value(mut self, option: &str, value: Option<&str>) -> Self {
        self.0.extend(value.map(|value| format!(" {option} {}", quoted(value))));
        self
    }

    /// With a path that holds in any folder.
    pub fn file(self, option: &str, path: Option<&Path>) -> Self {
        let path = path.map(|path| std::path::absolute(path).unwrap_or_else(|_| path.into()));
        self.value(option, path.as_deref().map(Path::to_string_lossy).as_deref())
    }

    /// A password is never printed. Unless it came from its variable, the shell asks for that to be set.
    pub fn secret(mut self, option: &str, value: Option<&str>, variable: &str) -> Self {
        if value.is_some_and(|value| std::env::var(variable).as_deref() != Ok(value)) {
            let _ = write!(self.0, r#" {option} "${{{variable}:?}}""#);
        }
        self
    }

    /// For a command that is not about one namespace.
    pub fn kubectl(&self, words: &str) -> String {
        format!("kubectl {words}{}", self.0)
    }
}

impl Place {
    pub fn job(&self, name: &str) -> Address {
        Address { name: name.into(), place: self.clone() }
    }

    /// `words` are prodcon's own, or quoted.
    pub fn prodcon(&self, words: &str) -> String {
        format!("prodcon {words}{}", self.options())
    }

    pub fn kubectl(&self, words: &str) -> String {
        format!("kubectl {words}{}", self.options())
    }

    /// Adds the choice of the cluster to the commands in a message of the operator's.
    pub fn complete(&self, message: &str) -> String {
        let Self::Cluster { namespace, .. } = self else { return message.into() };
        let operators = Self::Cluster { namespace: namespace.clone(), access: Options::default() };
        message.replace(&format!("{}`", operators.options()), &format!("{}`", self.options()))
    }

    fn options(&self) -> String {
        match self {
            Self::Cluster { namespace, access } => format!(" -n {}{}", quoted(namespace), access.0),
            Self::Private => " --local".into(),
            Self::ZooKeeper(options) => options.0.clone(),
        }
    }
}

/// One job.
#[derive(Clone, Debug)]
pub struct Address {
    /// For a job of a local run, `NAME@ID`.
    pub name: String,
    pub place: Place,
}

impl Address {
    #[cfg(test)]
    pub fn of_tests() -> Self {
        Place::Cluster { namespace: "team".into(), access: Options::default() }.job("job")
    }

    pub fn is_local(&self) -> bool {
        !matches!(self.place, Place::Cluster { .. })
    }

    /// `prodcon SUBCOMMAND NAME MORE...`
    pub fn command(&self, subcommand: &str, more: &[&str]) -> String {
        let words = [subcommand, &self.name].into_iter().chain(more.iter().copied());
        self.place.prodcon(&words.map(quoted).collect::<Vec<_>>().join(" "))
    }

    /// Goes on with a kept run of that file, from `folder` if that may not be the shell's.
    pub fn resume(&self, file: &str, folder: Option<&str>) -> String {
        let file = match file {
            _ if is_stream(file) => "-".into(),
            _ if file.starts_with('-') => format!("./{file}"),
            _ => file.into(),
        };
        let enter = folder.map_or_default(|folder| format!("cd {} && ", quoted(folder)));
        format!("{enter}{} --resume {}", self.place.prodcon(&format!("run {}", quoted(&file))), quoted(&self.name))
    }
}

/// What [`Address::resume`] cannot put into the command, as a sentence with a space before it.
pub fn input_to_resume(file: &str, had_input: bool) -> &'static str {
    match (is_stream(file), had_input) {
        (true, _) => " `run` will read the job's file from standard input.",
        (false, true) => " A producer that reads standard input will need the same input again.",
        (false, false) => "",
    }
}

/// Whether the name meant something only to the process that was given it, as that of `<(...)` does.
fn is_stream(file: &str) -> bool {
    matches!(file, "" | "-" | "/dev/stdin") || ["/dev/fd/", "/proc/self/fd/"].iter().any(|it| file.starts_with(it))
}

/// As one word for a shell, on one line.
fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "/.,:@_-+".contains(c)) {
        return word.into();
    }
    let spell = |c: char| match c {
        '\'' => r"'\''".into(),
        _ if steers_terminal(c) => c.to_string().bytes().map(|byte| format!(r"'$'\{byte:03o}''")).collect(),
        _ => c.to_string(),
    };
    format!("'{}'", word.chars().map(spell).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_each_word_back() {
        for word in ["", "a b", "it's", "$(id) `id` \\n \"x\"", "~", "*", "=a", "!!", "a\nb\t\x1b1\u{202e}", "日本 😀"]
        {
            assert!(!quoted(word).contains(steers_terminal));
            let script = format!("printf '[%s]' {}", quoted(word));
            let printed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
            assert_eq!(String::from_utf8(printed).unwrap(), format!("[{word}]"));
        }
    }

    #[test]
    fn a_resumed_file_is_no_option_and_no_spent_pipe() {
        let resume = |file, folder| Place::Private.job("a@1").resume(file, folder);
        assert_eq!(resume("-x", Some("/my jobs")), "cd '/my jobs' && prodcon run ./-x --local --resume a@1");
        assert_eq!(resume("/dev/fd/63", None), "prodcon run - --local --resume a@1");
    }
}
