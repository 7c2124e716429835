mod round_trip;

use bytes::BytesMut;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio_util::codec::Decoder;

use crate::api::items::{Delimiter, Quoting, Splitter};
use crate::job::MAX_ITEM_BYTES;

fn read(input: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    read_with(input, None)
}

/// The cells of one column.
fn column(name: &str, items: Result<Vec<String>, String>) -> Vec<String> {
    let cell = |item: &String| serde_json::from_str::<serde_json::Value>(item).unwrap()[name].as_str().unwrap().into();
    items.unwrap().iter().map(cell).collect()
}

/// The items, or the error. Both must be the same when the input comes byte by byte.
fn read_with(input: impl AsRef<[u8]>, quoting: Option<Quoting>) -> Result<Vec<String>, String> {
    let in_pieces = |size: usize| {
        let (mut splitter, mut buffer, mut items) =
            (Splitter::new(Delimiter::Csv(quoting)), BytesMut::new(), Vec::new());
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
        (",a\n0,x\n", r#"{"column_1":"0","a":"x"}"#),
        ("\"Site\", \"Visits\"\n \"a, b\" , 12\n", r#"{"site":"a, b","visits":"12"}"#),
        ("a,b,c\n1, \"x \"\"y\"\"\",   3\n", r#"{"a":"1","b":"x \"y\"","c":"3"}"#),
        ("\"a, b\"; \"c, d\"\n1,5; 2\n", r#"{"a, b":"1,5","c, d":"2"}"#),
        ("a,b\n1,x\u{2028}\u{85}\x0cy\n", r#"{"a":"1","b":"x\u2028\u0085\fy"}"#),
        ("a,b\n;,\n", r#"{"a":";","b":""}"#),
        ("name,note\nname,x\n", r#"{"name":"name","note":"x"}"#),
        ("id,tea,milk\n1,tea,milk\n", r#"{"id":"1","tea":"tea","milk":"milk"}"#),
        ("who,tea,milk\nAnn,tea,milk\n", r#"{"who":"Ann","tea":"tea","milk":"milk"}"#),
        ("name;price, net\nx;1\n", r#"{"name":"x","price, net":"1"}"#),
        ("a;b;c, net\nx;y;1,5\n", r#"{"a":"x","b":"y","c, net":"1,5"}"#),
        ("url\n\"a,b\"\n", r#"{"url":"a,b"}"#),
        ("sep=;\n2026\n1,5\n", r#"{"2026":"1,5"}"#),
        ("sep=|\na|b\n1|2\n", r#"{"a":"1","b":"2"}"#),
    ] {
        assert_eq!(read(file), Ok(vec![expected.to_owned()]), "{file:?}");
    }
    for file in ["a,b\nTea,-\nMilk,1\n", "a,b\nx,y\n1,2\n", "a\n\nAnn\nBob\n", "sep=,\na,b\nTea,1\nTotal,1\n"] {
        assert_eq!(column("a", read(file)).len(), 2, "{file:?}");
    }
    assert_eq!(column("a", read("a,b\nTea,1\nTotal,1\nMilk,2\n")), ["Tea", "Total", "Milk"]);
    assert!(["", "\r\n", "a,b", "a,b;c\n"].iter().all(|file| read(file) == Ok(Vec::new())));
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    for (file, expected) in [
        ("id,Comment,score,Comment\n1,a,2,b\n", r#"{"id":"1","comment":"a","score":"2","comment_2":"b"}"#),
        ("a,A,a_2,a\n1,2,3,4\n", r#"{"a":"1","a_3":"2","a_2":"3","a_4":"4"}"#),
        ("a,b,,c\nw,x,y,z\n", r#"{"a":"w","b":"x","column_3":"y","c":"z"}"#),
        ("column_2,,b\n1,2,3\n", r#"{"column_2":"1","column_2_2":"2","b":"3"}"#),
        ("name,city,\nAnn,Rome,new\n", r#"{"name":"Ann","city":"Rome","column_3":"new"}"#),
    ] {
        assert_eq!(read(file), Ok(vec![expected.to_owned()]), "{file:?}");
    }
    assert_eq!(column("column_3", read("a,b,,\n1,2,,\n3,4,x,\n")), ["", "x"]);
}

#[test]
fn joined_tables_are_mapped_by_name() {
    for second in ["id,name\n2,b", "Name,ID\r\nb,2", "\u{feff}\"name\", \"id\",\nb, 2,", "sep=;\nid;name\n2;b"] {
        let expected = [r#"{"id":"1","name":"a"}"#, r#"{"id":"2","name":"b"}"#];
        assert_eq!(read(format!("id,name\n1,a\n{second}")).unwrap(), expected, "{second:?}");
    }
    assert_eq!(column("url", read("url\nx.org\nurl\ny.org\n")), ["x.org", "y.org"]);
    assert_eq!(column("a_2", read("a,b,a\n1,2,3\nb,a,a\n4,5,6\n")), ["3", "6"]);
    assert_eq!(column("url", read("\u{feff}url\na\n\u{feff}url\nb\nsep=,\nx,url\n1,c\n")), ["a", "b", "c"]);
}

#[test]
fn a_table_with_tabs_is_read_in_the_one_way_that_is_valid() {
    for (rows, titles) in [
        ("1\t\"Untitled\t9\n2\tAlpha\t9\n", &["\"Untitled", "Alpha"][..]),
        ("1\t\"Heroes\"\t9\n2\t\"Weird Al\" live\t9\n", &["\"Heroes\"", "\"Weird Al\" live"]),
        ("1\t\"Untitled\t9\n2\tAlpha\t7\"\n", &["\"Untitled", "Alpha"]),
        ("1\t\"Heroes\"\t9\n2\t\"a\tb\"\t9\n", &["Heroes", "a\tb"]),
        ("1\t\"a, b\"\t9\n2\t\"Single 7\"\"\"\t9\n", &["a, b", "Single 7\""]),
        ("1\t\"two\nlines\"\t9\n", &["two\nlines"]),
        ("1\t\"a\t9\n\"title\"\t\"id\"\t\"n\"\n", &["\"a"]),
    ] {
        assert_eq!(column("title", read(format!("id\ttitle\tn\n{rows}"))), titles, "{rows:?}");
    }
    assert_eq!(column("title", read("\"id\"\t\"title\"\n1\t\"Heroes\"\n")), ["Heroes"]);
}

#[test]
fn a_table_that_is_valid_with_and_without_quoting_needs_the_option() {
    let file = "id\ttitle\n1\t\"Untitled\n2\tAlpha\n3\tSingle 7\"\n4\tBeta\n";
    let endless = format!("id\ttitle\n1\t\"Heroes\"\n{}", format!("2\t{}\n", "x".repeat(999)).repeat(1100));
    for error in [file, &endless].map(|file| read(file).unwrap_err()) {
        assert!(error.starts_with("line 2 ") && error.contains("two ways") && error.contains("--quoting"), "{error}");
    }
    assert_eq!(column("title", read_with(file, Some(Quoting::None))), ["\"Untitled", "Alpha", "Single 7\"", "Beta"]);
    assert_eq!(column("id", read_with(file, Some(Quoting::Standard))), ["1", "4"]);
    assert_eq!(column("b", read_with("a,b\n1,\"x\n", Some(Quoting::None))), ["\"x"]);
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
        (b"a, b\n1, \"2\" 3\n", 2, "quote"),
        (b"Orders,,\nFrom,2026-01-01,\norder,email,note\n", 2, "title"),
        (b",Orders,\norder,email,note\n", 2, "title"),
        (b"Orders,May,\norder,email,note\n1,a,b\n", 2, "title"),
        (b"Account,123,,\nFrom,2026-01-01,,\nday,sum,text,rest\n", 3, "title"),
        (b"Details,,Values\nname,city,score\nAnn,Rome,1.5\n", 2, "group names"),
        (b"Links\n\nurl\nx.org\n", 3, "title"),
        (b"```csv\nurl\nx.org\n```\n", 1, "code fence"),
        (b"name,mass,price\n,kg,$\nTea,2,3\n", 2, "units"),
        (b"name,note,sum\nTea,x,2\nTotal:,,2\n,,\n", 3, "totals"),
        (b"id,name,city\n1,a,b\nname,id\nc,2\n", 3, "another table"),
        (b"id,name,city\nx,a,b\nname,town,id\n", 3, "another table"),
        (b"id,name\n1,a\nid,title\n", 3, "another table"),
        (b"id,name\nx,a\n\xEF\xBB\xBFcode,title\n", 3, "another table"),
        (b"id,name\n1,a\nid;name\n", 3, "delimiters"),
        (b"word\napple\nWord\n", 3, "only column"),
        (b"a,b,c\n1,x\ry,3\n", 2, "CR"),
        (b"name;price, net\nx;1,5\n", 1, "sep=;"),
        (b"a;b;price, net\nx;1,5\n", 1, "sep=;"),
        (b"1001,a@example.org\n", 1, "no header"),
        (b"a|b\n1|2\n", 1, "no header"),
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
        assert!(Splitter::new(Delimiter::Csv(None)).decode(&mut input).unwrap_err().to_string().contains("256 KiB"));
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
