use bytes::BytesMut;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio_util::codec::Decoder;

use crate::api::items::{Delimiter, Splitter};
use crate::job::MAX_ITEM_BYTES;

/// The items, or the error. Both must be the same when the input comes byte by byte.
fn read(input: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let in_pieces = |size: usize| {
        let (mut splitter, mut buffer, mut items) = (Splitter::new(Delimiter::Csv), BytesMut::new(), Vec::new());
        for piece in input.as_ref().chunks(size) {
            buffer.extend_from_slice(piece);
            while let Some(item) = splitter.decode(&mut buffer)? {
                items.push(item);
            }
        }
        while let Some(item) = splitter.decode_eof(&mut buffer)? {
            items.push(item);
        }
        Ok(items.iter().map(|item| String::from_utf8(item.to_vec()).unwrap()).collect())
    };
    let [whole, trickled] = [usize::MAX, 1 + input.as_ref().len() / 500]
        .map(|size| in_pieces(size).map_err(|error: crate::api::items::Error| error.to_string()));
    assert_eq!(whole, trickled);
    whole
}

const ROWS: [[&str; 3]; 3] = [["007", "Zoë, \"Z\"", "two\nlines"], ["8", "a;b\tc", ""], ["9", " x ", "1,5"]];

fn items() -> Vec<String> {
    let item = |row: [&str; 3]| {
        let [order, name, note] = row.map(serde_json::Value::from);
        format!(r#"{{"order":{order},"first name":{name},"note":{note}}}"#)
    };
    ROWS.map(item).into()
}

#[test]
fn every_way_that_a_spreadsheet_saves_a_table_gives_the_same_items() {
    let headers = [["order", "first name", "note"], [" Order ", "FIRST  Name", "Note\u{a0}"]];
    for form in 0..3 * 3 * 128_usize {
        let (delimiter, line_end) = ([",", ";", "\t"][form % 3], ["\n", "\r\n", "\r"][form / 3 % 3]);
        let [marked, quoted, empty_rows, untidy, padded, unended, declared] =
            std::array::from_fn(|bit| (form / 9) >> bit & 1 == 1);
        let cell = |text: &str| match quoted || text.contains(['"', '\n']) || text.contains(delimiter) {
            true => format!("\"{}\"", text.replace('"', "\"\"").replace('\n', line_end)),
            false => text.to_owned(),
        };
        let line = |row: [&str; 3]| row.map(cell).join(delimiter) + if padded { delimiter } else { "" } + line_end;
        let gap = if empty_rows { format!("{line_end}{delimiter}{delimiter}{line_end}") } else { String::new() };
        let rows = std::iter::once(headers[usize::from(untidy)]).chain(ROWS).map(|row| gap.clone() + &line(row));
        let first = if declared { format!("sep={delimiter}{line_end}") } else { String::new() };
        let mut file = format!("{}{first}{}{gap}", if marked { "\u{feff}" } else { "" }, rows.collect::<String>());
        file.truncate(file.len() - if unended { line_end.len() } else { 0 });
        assert_eq!(read(&file), Ok(items()), "{file:?}");
    }
}

#[test]
fn other_ordinary_tables_are_read() {
    for (file, expected) in [
        ("a,b,c\n1,2\n", r#"{"a":"1","b":"2","c":""}"#),
        ("a, b\n1, 2\n", r#"{"a":"1","b":"2"}"#),
        ("a, b, c\n1, 2,\" 3, 4\"\n", r#"{"a":"1","b":"2","c":" 3, 4"}"#),
        ("\"\",\"\"\na,b\n\"\",\"\"\n\u{feff}A,b\n1,5\" disk\n\x1a", r#"{"a":"1","b":"5\" disk"}"#),
        (",a\n0,x\n", r#"{"column 1":"0","a":"x"}"#),
        ("name;price, net\nx;1\n", r#"{"name":"x","price, net":"1"}"#),
        ("a;b;c, net\nx;y;1,5\n", r#"{"a":"x","b":"y","c, net":"1,5"}"#),
        ("url\n\"a,b\"\n", r#"{"url":"a,b"}"#),
        ("sep=;\n2026\n1,5\n", r#"{"2026":"1,5"}"#),
        ("sep=|\na|b\n1|2\n", r#"{"a":"1","b":"2"}"#),
    ] {
        assert_eq!(read(file), Ok(vec![expected.to_owned()]), "{file:?}");
    }
    assert!(["", "\r\n", "a,b", "a,b;c\n"].iter().all(|file| read(file) == Ok(Vec::new())));
}

#[test]
fn what_is_ambiguous_or_broken_is_refused_with_its_line_and_cause() {
    for (file, line, cause) in [
        (&b"Orders\n\norder,email\n1,a\n"[..], 3, "title"),
        (b"Orders\r\nof May\r\norder;email\r\n", 3, "title"),
        (b"Orders;;\norder;email;note\n", 2, "title"),
        (b"a,b\n\"1\n2\",3\n4,5,6\n", 4, "more cells"),
        (b"a,b\n1,2\nTotal: 1\n", 3, "one cell"),
        (b"a,b\n1,\"2\n3,4\n", 2, "quote"),
        (b"a,b\n1,\"5 inch\n3,\"x\"\n", 2, "quote"),
        (b"a, b\n1, \"2\"\n", 2, "quote"),
        (b"name;price, net\nx;1,5\n", 1, "sep=;"),
        (b"1001,a@example.org\n", 1, "no header"),
        (b"a|b\n1|2\n", 1, "no header"),
        (b"a,A \n", 1, "\"a\" twice"),
        (b"a,b\n1,2\n3,Zo\xeb\n", 3, "iconv"),
    ] {
        let error = read(file).unwrap_err();
        assert!(error.starts_with(&format!("line {line} ")) && error.contains(cause), "{error}");
    }
    assert!(read(b"\xFF\xFEa\0\t\0b\0\n\0").unwrap_err().contains("UTF-16"));
}

#[test]
fn the_limit_is_per_row_and_an_endless_one_is_refused_before_its_end() {
    let row = format!("1,{}\n", "x".repeat(MAX_ITEM_BYTES - 20));
    assert_eq!(read(format!("a,b\n{}", row.repeat(3))).unwrap().len(), 3);
    for start in ["\"", "a,b\n1,\"", "a,b\n,"] {
        let filler = if start.ends_with(',') { "," } else { "x\n" };
        let mut input = BytesMut::from(format!("{start}{}", filler.repeat(MAX_ITEM_BYTES + 9)).as_bytes());
        assert!(Splitter::new(Delimiter::Csv).decode(&mut input).unwrap_err().to_string().contains("256 KiB"));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]
    #[test]
    fn no_input_causes_a_panic_or_depends_on_how_it_arrives(file in "(sep=)?[ab1é,;\t\" \r\n\u{feff}]{0,24}") {
        for item in read(file).unwrap_or_default() {
            prop_assert!(serde_json::from_str::<serde_json::Value>(&item).unwrap().is_object());
        }
    }
}
