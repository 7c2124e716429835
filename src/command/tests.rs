use std::ffi::OsString;

use proptest::prelude::*;

use super::*;

/// Each line is a command in YAML, without its brackets.
fn commands(lines: &str) -> impl Iterator<Item = Vec<String>> {
    let lines = lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| serde_saphyr::from_str(&format!("[{line}]")).unwrap_or_else(|error| panic!("{line}: {error}")))
}

fn judge(command: &[impl AsRef<str>]) -> Result<(), UnsafeCommand> {
    super::judge(command, &[], false)
}

fn columns() -> Vec<String> {
    ["order", "First Name"].map(Into::into).into()
}

fn fill_with(command: &str, columns: &[String], items: &[&str]) -> Result<Vec<OsString>, UnsafeItem> {
    let template = Template::new(&commands(command).next().unwrap(), columns, false);
    let values = items.iter().map(|item| template.values(item.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    Ok(template.fill(&values.iter().flatten().collect::<Vec<_>>()))
}

fn fill(command: &str, item: &str) -> Result<Vec<OsString>, UnsafeItem> {
    fill_with(command, &[], &[item])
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
    assert_eq!(filled, ["cp", "a {} $b", "out/a {} $b.a {} $b", "{}", ""]);
    assert_eq!(fill("jq, '{{}}', '{a}'", "-x").unwrap(), ["jq", "{}", "{a}"]);
    assert!(!Template::new(&["jq", "{{}}", "{a}"], &[], false).has_item());
}

#[test]
fn a_batch_repeats_each_word_with_an_item_and_is_refused_where_that_would_make_one_a_program() {
    assert_eq!(fill_with("cp, 'in/{}', out", &[], &["a", "b c"]).unwrap(), ["cp", "in/a", "in/b c", "out"]);
    for command in commands("timeout, '{}', work \n ssh, --, '{}', uptime \n env, -u, '{}', work") {
        assert!(judge(&command).is_ok() && super::judge(&command, &[], true).is_err(), "{command:?}");
    }
    assert_eq!(super::judge(&["sh", "-c", "cat \"$@\"", "_", "{}"], &[], true), Ok(()));
}

#[test]
fn only_the_named_columns_are_filled_in_any_letter_case() {
    let item = r#"{"ORDER": 1.10, " first  name": "{order} \"x\"", "other": "1"}"#;
    let filled = fill_with("echo, '{Order}:{first name}', '{other}', '{{order}}'", &columns(), &[item]);
    assert_eq!(filled.unwrap(), ["echo", r#"1.10:{order} "x""#, "{other}", "{order}"]);
    let refusal = |item| fill_with("echo, '{order}'", &columns(), &[item]).unwrap_err().to_string();
    assert!(refusal(r#"{"order": "1"}"#).contains(r#"lacks the column "First Name""#));
    assert!(refusal(r#"{"Order": "1", "ORDER": "2"}"#).contains("several spellings"));
    assert!(refusal("1,Ann").contains("no JSON object"));
}

#[test]
fn only_the_fields_that_are_used_matter() {
    let text = |item: &[u8]| fields::values(item, &["text".into()]);
    for (item, expected) in [
        (&br#"{"text": null}"#[..], ""),
        (br#"{"a": NaN, "b": [-Infinity, {"c": "]}\""}], "text": "say \"hi\" \ud83d\ude00"}"#, "say \"hi\" 😀"),
        (b"\xEF\xBB\xBF {\"\\ud83d\": \"\xff\t\", \"text\": [1, 2e400]} ", "[1, 2e400]"),
    ] {
        assert_eq!(text(item), Ok(Some(vec![expected.into()])));
    }
    assert!([&b" \t "[..], b"", "\u{a0}".as_bytes()].iter().all(|item| text(item) == Ok(None)));
    for (item, cause) in [
        (&br#"{"text": "say \"hi\" \ud83d"}"#[..], "surrogate"),
        (br#"{"text": "C:\data"}"#, "invalid escape"),
        (b"{\"text\": \"Zo\xeb\"}", "UTF-8"),
        (br#"{"text": NaN}"#, "NaN is not JSON"),
        (br#"{"text": "a", "text": "b"}"#, "twice"),
        (br#"{"text": "a"}{"text": "b"}"#, "trailing characters"),
        (br#"{"text": "a"#, "EOF"),
        (b"{'text': 'a'}", "key must be a string"),
        (br#"[{"text": "a"}]"#, "jq -c '.[]'"),
        (br#"  {"text": "a"},"#, "jq -c '.[]'"),
        (br#"    "text": "a","#, "jq -c '.[]'"),
        (b"  {", "jq -c '.[]'"),
    ] {
        let refusal = text(item).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_column_that_is_unused_or_misspelled_is_refused() {
    let check =
        |command| check_columns(&commands(command).next().unwrap(), &["email".into()]).map_err(|it| it.to_string());
    for (command, words) in [
        ("echo, '{emial}', '{x}'", r#"uses the column "email"; did you mean {email} for {emial}?"#),
        ("echo, '{{email}}'", "{email} for {{email}}?"),
        ("echo, '{}', '{other}'", "write {email} in one"),
        ("cp, '{email}', 'out/{emal}.txt'", "has {emal}, which is no column"),
    ] {
        assert!(check(command).is_err_and(|refusal| refusal.contains(words)), "{:?}", check(command));
    }
    assert_eq!(check("sh, -c, 'echo ${emails}', _, '{ EMAIL }', '{{email}}', '{other}', '{{{é}'"), Ok(()));
}

#[test]
fn a_column_is_data_exactly_as_an_item_is() {
    for command in commands(include_str!("refused.txt")) {
        let with_column = |word: &String| word.replace("{{}}", "\0").replace("{}", "{ORDER}").replace('\0', "{{}}");
        let command: Vec<String> = command.iter().map(with_column).collect();
        assert!(super::judge(&command, &columns(), false).is_err(), "{command:?}");
    }
    for (order, name) in [("-rf", ""), ("", "-rf"), ("-1", "rf")] {
        let item = serde_json::json!({"order": order, "first name": name}).to_string();
        assert_eq!(fill_with("rm, '{order}{first name}'", &columns(), &[&item]), Err(UnsafeItem::Option));
    }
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
        assert!(Template::new(&["ls", "{}"], &[], true).values(item.as_bytes()).is_ok());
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
        let _ = (judge(&command), Template::new(&command, &["é".into()], false).values(br#"{"\u00e9": 1}"#));
        let _ = check_columns(&command, &["é".into()]);
    }

    #[test]
    fn no_item_causes_a_panic(item in r#"\{("a":)?[\[\]{}",:a1é\\ ]{0,12}\}"#) {
        let _ = fields::values(item.as_bytes(), &["a".into()]);
    }
}
