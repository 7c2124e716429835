//! Follows a command through the programs that it starts, and finds where one would read an item as code.

use std::collections::BTreeSet;
use std::fmt;

use super::options::{Meaning, readings};
use super::programs::{self, Operands, Program, lists};
use super::script_text::looks_like_code;
use super::word::{ITEM, Word, pieces};

/// Each option that is not known doubles the readings of a command. One that has more than this is refused.
const MAX_PROGRAMS: usize = 2000;
/// No known program has more arguments than this between one that is data and one that is code.
const LARGEST_BATCH_JUDGED: usize = 4;
/// Variables that make a program load or run code.
const CODE_VARIABLES: &str = "PATH ENV BASH_ENV PS4 SHELL EDITOR PAGER LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH \
    DYLD_INSERT_LIBRARIES NODE_OPTIONS PERL5OPT PERL5LIB RUBYOPT RUBYLIB PYTHONPATH JAVA_TOOL_OPTIONS GIT_SSH_COMMAND";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct UnsafeCommand {
    /// The position of the word that holds the item.
    pub index: usize,
    place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    ProgramName,
    Code { program: String, advice: &'static str },
    ScriptText,
    Unclear,
}

impl fmt::Display for UnsafeCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::ProgramName => write!(f, "{{}} in a program's name")?,
            Place::Code { program, .. } => write!(f, "{{}} in the script text or the script's name for {program:?}")?,
            Place::ScriptText => write!(f, "{{}} in what looks like script text")?,
            Place::Unclear => write!(f, "{{}} behind so many wrappers and unknown options")?,
        }
        f.write_str(" would let an item run as code. ")?;
        if let Place::Code { advice, .. } = &self.place
            && !advice.is_empty()
        {
            write!(f, "Write it like {advice}. ")?;
        }
        f.write_str(
            r#"A script takes it as an argument: [sh, -c, 'convert "$1"', _, "{}"]. Write {{}} for a literal {}"#,
        )
    }
}

type Verdict = Result<(), UnsafeCommand>;

/// Refuses a `Stdio` consumer's command if an item in its arguments could run as code.
pub fn judge(command: &[impl AsRef<str>], columns: &[String], in_batches: bool) -> Verdict {
    let word = |(index, word): (usize, &str)| Word::new(index, &pieces(word.as_bytes(), columns));
    let words: Vec<Word> = command.iter().map(AsRef::as_ref).enumerate().map(word).collect();
    // A batch repeats words, and so moves its later items into the places of whatever follows.
    (1..=if in_batches { LARGEST_BATCH_JUDGED } else { 1 }).try_for_each(|size| {
        let repeated = words.iter().flat_map(|word| vec![word.clone(); if word.has_item() { size } else { 1 }]);
        let words: Vec<Word> = repeated.collect();
        Judge::new(&words).command(&words)
    })
}

/// Where a command's programs and scripts are.
#[derive(Default)]
pub(super) struct Outline {
    programs: BTreeSet<usize>,
    shell_scripts: BTreeSet<usize>,
}

impl Outline {
    pub fn of(words: &[Word]) -> Self {
        let mut judge = Judge::new(words);
        // The verdict was given before the job started.
        let _ = judge.command(words);
        judge.outline
    }

    /// The program that gets the word at `index`, and the arguments before that one.
    fn leading<'a>(&self, words: &'a [Word], index: usize) -> &'a [Word] {
        &words[self.programs.range(..index).next_back().copied().unwrap_or(0)..index]
    }

    /// A wrapper's `--` ends only the wrapper's options.
    pub fn may_be_option(&self, words: &[Word], index: usize) -> bool {
        !self.leading(words, index).iter().any(|word| word.text == "--" || self.shell_scripts.contains(&word.index))
    }

    /// `perl -n` and `-p` open their files with the `open` that also runs pipes.
    pub fn is_opened_by_perl(&self, words: &[Word], index: usize) -> bool {
        let [program, arguments @ ..] = self.leading(words, index) else { return false };
        let loops = |word: &Word| word.text.starts_with('-') && word.text.contains(['n', 'p', 'a']);
        programs::base_name(&program.text) == "perl" && arguments.iter().any(loops)
    }
}

struct Judge {
    outline: Outline,
    programs_left: usize,
    item_is_input: bool,
    /// Set while a word among some program's arguments is tried as a program, which it need not be.
    guessing: bool,
}

/// How far one reading of a program's arguments has come.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Progress {
    at: usize,
    operands: usize,
    has_script: bool,
    options_ended: bool,
}

impl Judge {
    fn new(words: &[Word]) -> Self {
        let item_is_input = !words.iter().any(Word::has_item);
        Self { outline: Outline::default(), programs_left: MAX_PROGRAMS, item_is_input, guessing: false }
    }

    fn command(&mut self, words: &[Word]) -> Verdict {
        let [name, arguments @ ..] = words else { return Ok(()) };
        let unclear = UnsafeCommand { index: name.index, place: Place::Unclear };
        self.programs_left = self.programs_left.checked_sub(1).ok_or(unclear)?;
        if !self.guessing {
            refuse_items(&words[..1], || Place::ProgramName)?;
            self.outline.programs.insert(name.index);
        }
        // What follows an image's name may be options for its entry point, which may be a shell.
        if name.text.starts_with('-') && !name.text.starts_with("--") && name.text.ends_with(['c', 'e']) {
            refuse_items(arguments.get(..1).unwrap_or_default(), || Place::ScriptText)?;
        }
        self.one_of(programs::PROGRAMS, name, arguments)
    }

    fn one_of(&mut self, table: &'static [Program], name: &Word, arguments: &[Word]) -> Verdict {
        let mut known = programs::named(table, &name.text).peekable();
        if known.peek().is_none() {
            return self.unknown_arguments(arguments);
        }
        known.try_for_each(|program| match program.operands {
            Operands::Inert => Ok(()),
            Operands::Shell => self.shell(program, name, arguments),
            Operands::Find => self.find(arguments),
            _ => self.known_arguments(program, name, arguments),
        })
    }

    fn unknown_arguments(&mut self, arguments: &[Word]) -> Verdict {
        if self.guessing {
            return Ok(());
        }
        self.guess_commands(arguments)?;
        let befores = std::iter::once("").chain(arguments.iter().map(|word| word.text.as_str()));
        match arguments
            .iter()
            .zip(befores)
            .find(|(word, before)| word.has_item() && looks_like_code(before, &word.text))
        {
            Some((word, _)) => Err(UnsafeCommand { index: word.index, place: Place::ScriptText }),
            None => Ok(()),
        }
    }

    /// Any program may be a wrapper. But in `highlight --syntax python {}`, the word is only a word.
    fn guess_commands(&mut self, arguments: &[Word]) -> Verdict {
        if std::mem::replace(&mut self.guessing, true) {
            return Ok(());
        }
        let verdict = (0..arguments.len()).try_for_each(|at| match &arguments[at..] {
            [_, next, ..] if next.text.starts_with(ITEM) => Ok(()),
            [name, ..] if !programs::is_known(&name.text) => Ok(()),
            words => self.command(words),
        });
        self.guessing = false;
        verdict
    }

    /// With `-c` or without, the first operand is the script. Shells differ in where `-o` finds its value.
    fn shell(&mut self, program: &Program, name: &Word, arguments: &[Word]) -> Verdict {
        let mut at = 0;
        while let Some(option) =
            arguments.get(at).map(|word| word.text.as_str()).filter(|it| it.starts_with(['-', '+']))
        {
            at += 1;
            match option {
                "-" | "--" => break,
                _ if option.starts_with("--") => at += usize::from(lists(program.values, option)),
                _ => {
                    let is_name = |word: &&Word| word.text.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
                    let values = arguments[at..].iter().take(option.matches(['o', 'O']).count()).take_while(is_name);
                    at += values.count();
                }
            }
        }
        let (own, passed_on) = arguments.split_at(arguments.len().min(at + 1));
        if !self.guessing || own.iter().any(|word| word.text.starts_with('-') && word.text.contains('c')) {
            refuse_items(own, || code_of(program, name))?;
        }
        self.outline.shell_scripts.extend(arguments.get(at).map(|script| script.index));
        self.guess_commands(passed_on)
    }

    /// The names that `find` puts for its own `{}` begin with its starting points.
    fn find(&mut self, arguments: &[Word]) -> Verdict {
        let is_action = |word: &Word| lists("-exec -execdir -ok -okdir", &word.text);
        let finds_item = arguments.iter().take_while(|word| !is_action(word)).any(Word::has_item);
        for action in arguments.split(is_action).skip(1) {
            let command = action.iter().take_while(|word| word.text != ";");
            let words: Vec<Word> =
                command.map(|it| if finds_item { it.with_item_for("{}") } else { it.clone() }).collect();
            self.command(&words)?;
        }
        Ok(())
    }

    fn known_arguments(&mut self, program: &Program, name: &Word, arguments: &[Word]) -> Verdict {
        // Readings only move forward, so taking the least advanced first follows each of them once.
        let mut open = BTreeSet::from([Progress::default()]);
        while let Some(mut progress) = open.pop_first() {
            let rest = arguments.get(progress.at..).unwrap_or_default();
            let Some(word) = rest.first() else { continue };
            let is_dash = word.text == "-" && matches!(program.operands, Operands::Script);
            if progress.options_ended || !word.text.starts_with('-') || is_dash {
                open.extend(self.operand(program, name, arguments, progress)?);
            } else if word.text == "--" {
                open.insert(Progress { at: progress.at + 1, options_ended: true, ..progress });
            } else {
                let before = progress;
                for reading in readings(program, &word.text, rest.get(1)) {
                    let (taken, after) = rest.split_at(reading.length.min(rest.len()));
                    if reading.meaning != Meaning::Data {
                        refuse_items(taken, || code_of(program, name))?;
                    }
                    if reading.meaning == Meaning::Script && program.script_ends_options {
                        self.guess_commands(after)?;
                        continue;
                    }
                    progress.has_script = before.has_script || reading.meaning == Meaning::Script;
                    open.insert(Progress { at: before.at + reading.length, ..progress });
                }
            }
        }
        Ok(())
    }

    /// Judges the operand that `progress` has reached. Says where to go on, unless that settles all the rest.
    fn operand(
        &mut self,
        program: &Program,
        name: &Word,
        arguments: &[Word],
        progress: Progress,
    ) -> Result<Option<Progress>, UnsafeCommand> {
        let rest = &arguments[progress.at..];
        let (word, after) = rest.split_at(1);
        let next = Progress {
            at: progress.at + 1,
            operands: progress.operands + 1,
            options_ended: progress.options_ended || !program.options_follow_operands,
            ..progress
        };
        match program.operands {
            Operands::Command { after } | Operands::Code { after } if progress.operands < after => {
                return Ok(Some(next));
            }
            Operands::Command { .. } if !progress.has_script => self.wrapped(program, name, rest)?,
            Operands::Command { .. } | Operands::Code { .. } => refuse_items(rest, || code_of(program, name))?,
            Operands::CommandWithInput => self.command(&self.with_input(&arguments[..progress.at], rest))?,
            Operands::Subcommand(table) => self.one_of(table, &word[0], after)?,
            Operands::Script if progress.has_script && !program.options_follow_operands => self.guess_commands(rest)?,
            Operands::Script if !progress.has_script => {
                if !(self.guessing && program.script_is_file) {
                    refuse_items(word, || code_of(program, name))?;
                }
                if program.options_follow_operands {
                    return Ok(Some(Progress { has_script: true, ..next }));
                }
                self.guess_commands(after)?;
            }
            _ => return Ok(Some(next)),
        }
        Ok(None)
    }

    /// A command, perhaps behind `NAME=value` words.
    fn wrapped(&mut self, program: &Program, name: &Word, mut words: &[Word]) -> Verdict {
        while let [word, rest @ ..] = words
            && let Some((variable, _)) = word.text.split_once('=')
        {
            if variable.contains(ITEM) || lists(CODE_VARIABLES, variable) {
                refuse_items(&words[..1], || code_of(program, name))?;
            }
            words = rest;
        }
        self.command(words)
    }

    /// The command that `xargs` makes of its standard input.
    fn with_input(&self, options: &[Word], command: &[Word]) -> Vec<Word> {
        if !self.item_is_input {
            return command.to_vec();
        }
        let placeholder = options.iter().enumerate().find_map(|(at, option)| match option.text.as_str() {
            "-i" | "--replace" => Some("{}"),
            long if long.starts_with("--") => long.strip_prefix("--replace="),
            short => match short.strip_prefix('-')?.split_once(['I', 'i', 'J'])?.1 {
                "" => Some(options.get(at + 1)?.text.as_str()),
                attached => Some(attached),
            },
        });
        match placeholder {
            Some(placeholder) => command.iter().map(|word| word.with_item_for(placeholder)).collect(),
            None => {
                let input = command.last().map(|last| Word { index: last.index, text: ITEM.into() });
                command.iter().cloned().chain(input).collect()
            }
        }
    }
}

fn code_of(program: &Program, name: &Word) -> Place {
    Place::Code { program: name.text.replace(ITEM, "{}"), advice: program.advice }
}

fn refuse_items(words: &[Word], place: impl FnOnce() -> Place) -> Verdict {
    words
        .iter()
        .find(|word| word.has_item())
        .map_or(Ok(()), |word| Err(UnsafeCommand { index: word.index, place: place() }))
}
