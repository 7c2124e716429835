use std::ffi::OsString;

use proptest::prelude::*;

use super::*;

/// Each line is a command in YAML, without its brackets.
fn commands(lines: &str) -> impl Iterator<Item = Vec<String>> {
    let lines = lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| serde_saphyr::from_str(&format!("[{line}]")).unwrap_or_else(|error| panic!("{line}: {error}")))
}

fn fill(command: &str, item: &str) -> Result<Filled, UnsafeItem> {
    Template::new(&commands(command).next().unwrap(), false).fill(item.as_bytes())
}

#[test]
fn commands_in_which_an_item_is_code_are_refused() {
    let accepted: Vec<_> = commands(include_str!("refused.txt")).filter(|command| judge(command).is_ok()).collect();
    assert!(accepted.is_empty(), "{accepted:?}");
}

#[test]
fn ordinary_commands_are_accepted() {
    let refused: Vec<_> = commands(include_str!("accepted.txt")).filter(|command| judge(command).is_err()).collect();
    assert!(refused.is_empty(), "{refused:?}");
}

#[test]
fn no_wrapper_changes_a_verdict() {
    for wrapper in
        commands("timeout, -k, '1', '5' \n sudo, -u, app, env, A=b, nice \n flock, -n, F \n kubectl, exec, p, --")
    {
        for command in commands(include_str!("refused.txt")).chain(commands(include_str!("accepted.txt"))) {
            let wrapped = [wrapper.clone(), command.clone()].concat();
            assert_eq!(judge(&wrapped).is_ok(), judge(&command).is_ok(), "{wrapped:?}");
        }
    }
}

#[test]
fn a_refusal_names_the_word_and_shows_a_spelling_that_is_accepted() {
    let refusal = judge(&["nice", "awk", "/{}/", "F"]).unwrap_err();
    assert_eq!(refusal.index, 2);
    assert!(refusal.to_string().contains(r#"[awk, -v, "item={}""#), "{refusal}");
    for advice in programs::PROGRAMS.iter().map(|program| program.advice).filter(|advice| !advice.is_empty()) {
        let command = commands(&advice[1..advice.rfind(']').unwrap()]).next().unwrap();
        assert_eq!(judge(&command), Ok(()), "{advice}");
    }
}

#[test]
fn a_command_with_too_many_readings_is_refused_and_not_followed() {
    let command: Vec<&str> = ["env", "-Z", "env"].repeat(20).into_iter().chain(["cat", "{}"]).collect();
    assert!(judge(&command).is_err());
}

#[test]
fn the_item_replaces_each_pair_of_braces_and_is_not_searched_itself() {
    let filled = fill("cp, '{}', 'out/{}.{}', '{{}}', ''", "a {} $b").unwrap();
    assert_eq!(filled.words, ["cp", "a {} $b", "out/a {} $b.a {} $b", "{}", ""].map(OsString::from));
    assert!(filled.has_item);
    let filled = fill("jq, '{{}}', '{a}'", "-x").unwrap();
    assert_eq!(filled, Filled { words: ["jq", "{}", "{a}"].map(OsString::from).into(), has_item: false });
}

#[test]
fn an_item_is_no_option_unless_that_is_allowed() {
    for item in ["-", "--", "--version", "-rf", "-inf", "-1x"] {
        for command in
            ["sha256sum, '{}'", "cp, 'a/{}', '{}.bak'", "env, --, rm, '{}'", "rm, '{}', --", "perl, -e, '1', '{}'"]
        {
            assert_eq!(fill(command, item), Err(UnsafeItem::Option), "{command} with {item}");
        }
        for command in ["rm, --, a, '{}'", "rm, './{}'", "sh, -c, 'rm $1', _, '{}'", "nice, bash, x.sh, '{}'", "cat"] {
            assert!(fill(command, item).is_ok(), "{command} with {item}");
        }
        assert!(Template::new(&["ls", "{}"], true).fill(item.as_bytes()).is_ok());
    }
    assert!(["-5", "-0.25", "-1e3", "a-b", ""].iter().all(|item| fill("echo, '{}'", item).is_ok()));
}

#[test]
fn perl_gets_no_pipe_for_a_file() {
    assert_eq!(fill("perl, -pe, s/a/b/, 'in/{}'", "; date |"), Err(UnsafeItem::PerlOpen));
    assert!(fill("perl, -pe, s/a/b/, '{}'", "a|b").is_ok() && fill("cat, -n, '{}'", "a|").is_ok());
}

proptest! {
    #[test]
    fn no_command_causes_a_panic(
        command in prop::collection::vec("sh|env|xargs|find|sed|jq|ssh|docker|run|-exec|--arg|--?[a-zIé=]{0,3}|[{}é =']{0,5}", 0..10),
    ) {
        let _ = (judge(&command), Template::new(&command, false).fill(b"-x"));
    }
}
