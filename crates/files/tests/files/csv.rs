//! A table as people save it reads like the clean one, or gets a message with the cause.

use ndspace_files::{Csv, Decimal, Table, read_text};

use crate::support::{assert_refused, source};

const HEADER: &str = "size,mass,espèce\n";
const BODY: &str = "1.5,1200.25,Adélie\n-2,0.125,Gentoo\n3.125,7,Adélie\n4,8,Gentoo\n";

fn read(label: &str, bytes: impl AsRef<[u8]>) -> Table {
    let bytes = bytes.as_ref();
    let table = Csv::labelled_by(label).read(source(bytes));
    table.unwrap_or_else(|error| panic!("{error}\n{}", String::from_utf8_lossy(bytes)))
}

#[track_caller]
fn assert_clean(label: &str, bytes: impl AsRef<[u8]>) {
    let (table, text) = (read(label, &bytes), String::from_utf8_lossy(bytes.as_ref()));
    let values = [1.5, 1200.25, -2.0, 0.125, 3.125, 7.0, 4.0, 8.0];
    assert_eq!(table.values().to_vec().unwrap(), values, "{text}");
    assert_eq!(table.labels().to_vec().unwrap(), [0, 1, 0, 1], "{text}");
    assert_eq!(table.classes(), ["Adélie", "Gentoo"], "{text}");
}

#[test]
fn forms_combine_freely() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let quote = |text: &str| {
        text.lines()
            .map(|l| format!("\"{}\"\n", l.replace('|', "\"|\"")))
            .collect()
    };
    for (header, label) in [(HEADER, "ESPÈCE"), (HEADER, "3"), ("", "3")] {
        for (delimiter, decimal, quoted) in [
            (",", ".", false),
            (",", ",", true),
            (";", ",", false),
            (";", ".", true),
            ("\t", ",", false),
            (", ", ".", true),
            ("  ", ".", false),
        ] {
            let cells = format!("{header}{BODY}")
                .replace(',', "|")
                .replace('.', decimal);
            let table: String = if quoted { quote(&cells) } else { cells };
            let title = if delimiter == "  " {
                "Penguins\n"
            } else {
                "Penguins of 2024||\n||\n"
            };
            for (title, line_end) in [("", "\n"), (title, "\r\n"), ("", "\r"), ("\n", "\n\n")] {
                let text = format!("{title}{table}")
                    .replace('|', delimiter)
                    .replace('\n', line_end);
                let marked = format!("\u{feff}{text}");
                let encodings: [Vec<u8>; 6] = [
                    text.chars().map(|c| c as u8).collect(),
                    utf16(&marked, u16::to_le_bytes),
                    utf16(&marked, u16::to_be_bytes),
                    utf16(&text, u16::to_le_bytes),
                    marked.into(),
                    text.into(),
                ];
                encodings
                    .iter()
                    .for_each(|bytes| assert_clean(label, bytes));
            }
        }
    }
}

#[test]
fn what_surrounds_a_table_is_left_out() {
    let clean = format!("{HEADER}{BODY}");
    let indexed = clean.lines().enumerate().map(|(i, line)| match i {
        0 => format!(",{line}\n"),
        _ => format!("{i},{line}\n"),
    });
    for text in [
        format!("sep=,\n{clean}"),
        format!("Report,,\nYear,2024\nBy,Ann,Bo\n{clean}"),
        format!("Report,2024,final\n{clean}"),
        format!("# {HEADER}# a comment, at length\n{BODY}"),
        format!("{clean}\nSource: a survey\nThanks\n"),
        clean.replace("\n-2", &format!("\n{HEADER}-2")),
        clean.replace('\n', ",,\n"),
        clean.lines().map(|line| format!(",{line}\n")).collect(),
        clean.replace("size,mass", "2023,2024"),
        clean.trim_end().into(),
        format!("```csv\n{clean}```\n"),
        clean.replace('\n', ",remark\n"),
        clean.replacen('\n', ",empty\n", 1),
        indexed.collect(),
    ] {
        assert_clean("espèce", text);
    }
}

#[test]
fn numbers_keep_their_value_in_every_spelling() {
    for spelling in [
        "1,200.25",
        "1 200.25",
        "1'200.25",
        "$1,200.25",
        "+1.20025E3",
        "120025%",
    ] {
        assert_clean("3", BODY.replace("1200.25", &format!("\"{spelling}\"")));
    }
    for spelling in ["−2", "(2)", "2-", "-€2", "-2.00", "－２．０"] {
        assert_clean("3", BODY.replace("-2", spelling));
    }
    let german = BODY.replace(',', ";").replace('.', ",");
    assert_clean("3", german.replace("1200,25", "1.200,25 €"));
    // Another column settles what `1.200` means.
    assert_eq!(
        read("3", "0,5;1.200;a\n2;3;b\n")
            .values()
            .get([0, 1])
            .unwrap(),
        1200.0
    );
    for (mark, value) in [(Decimal::Point, 1.2), (Decimal::Comma, 1200.0)] {
        let table = Csv::labelled_by("2")
            .decimal(mark)
            .read(source("1.200;a\n2;b\n"))
            .unwrap();
        assert_eq!(table.values().get([0, 0]).unwrap(), value);
    }
}

#[test]
fn numeric_labels_are_compared_and_sorted_as_numbers() {
    let table = read("y", "y,x\n10,0\n9,0\n9.0,0\n-1,0\n");
    assert_eq!(table.classes(), ["-1", "9", "10"]);
    assert_eq!(table.labels().to_vec().unwrap(), [2, 1, 1, 0]);
    assert_eq!(table.columns(), ["x"]);
    assert_eq!(
        read("y", "x,y\n1,TRUE\n2,false\n3,True\n").classes(),
        ["false", "true"]
    );
}

#[test]
fn the_unclear_gets_its_line_column_and_cause() {
    let many: String = (0..30).map(|i| format!("1,{i}.5\n")).collect();
    for (label, text, cause) in [
        (
            "y",
            "x,y\r\n\r\n1,a\r\n\r\noops,b\r\n2,b",
            "line 5, column 1 (\"x\"): \"oops\" is not a number",
        ),
        (
            "3",
            "1,oops,a\n1,2,b\n3,4,a\n",
            "line 1, column 2: \"oops\"",
        ),
        (
            "3",
            "1,,a\n1,2,b\n3,4,a\n",
            "line 1, column 2: the value is missing",
        ),
        (
            "y",
            "x,y\n1,a\nNaN,b\n2,b\n",
            "line 3, column 1 (\"x\"): the value is missing",
        ),
        ("y", "x,y\n1,a\n1e999,b\n2,b\n", "line 3, column 1"),
        (
            "y",
            "x,y\n1,a\n2,b\n3",
            "line 4, column 2 (\"y\"): the label is missing",
        ),
        (
            "y",
            "x,y\n1,0\n2,1\n3,NA\n",
            "line 4, column 2 (\"y\"): the value is missing",
        ),
        (
            "y",
            "x,y\n1,a\n2,b\n3,5,a\n",
            "line 4, column 3: \"a\" lies outside",
        ),
        (
            "y",
            "x,y\n1,a\n2,\"b\n3,a\n",
            "line 3, column 2 (\"y\"): the label runs over",
        ),
        (
            "y",
            "x;y\n1.200;a\n3.400;b\n",
            "line 2, column 1 (\"x\"): \"1.200\" may hold",
        ),
        (
            "y",
            "x\ty\n1,200\ta\n3,400\tb\n",
            "line 2, column 1 (\"x\"): \"1,200\" may hold",
        ),
        ("y", "x;y\n1,5;a\n2.5;b\n", "than the comma on line 2"),
        (
            "y",
            "x,y\n1,cat\n2,dog\n3,Cat\n",
            "line 4, column 2 (\"y\"): \"Cat\" differs",
        ),
        (
            "y",
            "y,x\na,1\nb,2\nTotal,3\n",
            "line 4, column 1 (\"y\"): \"Total\" looks like",
        ),
        (
            "3",
            "0,1,y\n5,2,a\n3,4,b\n",
            "line 1, column 3: \"y\" is in a row that may be a header",
        ),
        (
            "y",
            "y,x,y\na,1,a\nb,2,b\n",
            "line 1: columns 1 and 3 are both named",
        ),
        (
            "z",
            "x,y\n1,a\n2,b\n",
            "line 1: no column is named \"z\"; the header has \"x\", \"y\"",
        ),
        ("y", "1,a\n2,b\n", "give the column's number, 1 to 2"),
        ("0", "1,a\n2,b\n", "counted from 1"),
        (
            "y",
            "x,y\n1,cat\n2,dog\n3,<b>cat</b>\n",
            "only in case, spacing or markup",
        ),
        (
            "y",
            "x,y\n1,cat\n2,dog\n3,**dog**\n",
            "only in case, spacing or markup",
        ),
        ("y", "x,y\n1,cat\n2,\x1b[1mcat\n", "control character"),
        (
            "y",
            "x,y\n1,7,a\n2,8,b\n",
            "line 1, column 3: the column holds values but has no name",
        ),
        (
            "y",
            "w,x,y\nkg,m,-\n1,2,a\n3,4,b\n",
            "line 2, column 1 (\"w\"): the row holds no number",
        ),
        ("2", "0,1,2\n5.5,1,0\n3.5,0,2\n", "line 1 counts 0, 1, 2"),
        ("3", "0,1,2\n5.5,1,2\n3.5,0,0\n", "line 1 counts 0, 1, 2"),
        (
            "2",
            ",0,1,2\n0,5.5,1,a\n1,3.5,0,b\n",
            "line 1 counts 0, 1, 2",
        ),
        (
            "5",
            "150,4,setosa,versicolor,virginica\n5.1,3.5,1.4,0.2,0\n7,3.2,4.7,1.4,1\n6,3,5,2,2\n",
            "line 1, column 3: \"setosa\" is not a number, but the row counts as data",
        ),
        ("2", &many, "looks continuous"),
        ("y", "x,y\n1,a\n2,a\n", "at least 2 classes"),
        ("2", &many, "30 different labels in 30 rows"),
        ("y", "x,y\n", "found no table"),
        ("y", "PK\x03\x04", "save it as plain text or CSV"),
    ] {
        assert_refused(cause, || Csv::labelled_by(label).read(source(text)));
    }
}

#[test]
fn a_split_is_seeded_and_standardised_by_its_training_rows() {
    let rows: String = (0..50)
        .map(|i| format!("{i},7,{i}e300,{}\n", i % 2))
        .collect();
    let table = read("4", rows);
    let split = table.split(0.2, 1).unwrap();
    assert_eq!(
        (split.train.0.shape(), split.test.0.shape()),
        (&[40, 3][..], &[10, 3][..])
    );
    let column = |inputs: &ndspace_array::Array, c| inputs.index(1, c).unwrap().to_vec().unwrap();
    for (c, variance) in [(0, 1.0), (1, 0.0), (2, 1.0)] {
        let values = column(&split.train.0, c);
        assert!(values.iter().sum::<f32>().abs() < 1e-4);
        assert!((values.iter().map(|v| v * v).sum::<f32>() / 40.0 - variance).abs() < 1e-4);
    }
    let (mean, deviation) = split.scaling[0];
    for value in column(&split.test.0, 0) {
        let original = f64::from(value) * deviation + mean;
        assert!((original - original.round()).abs() < 1e-4 && (-0.5..49.5).contains(&original));
    }
    assert_eq!(split.scaling[1], (7.0, 0.0));
    // Every row is in one part, with its label.
    let pairs =
        |(x, y): &ndspace_files::Labelled| column(x, 0).into_iter().zip(y.to_vec().unwrap());
    let mut rows: Vec<_> = pairs(&split.train).chain(pairs(&split.test)).collect();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    assert!(rows.iter().map(|row| row.1).eq((0..50).map(|i| i % 2)));

    let test = |seed| column(&table.split(0.2, seed).unwrap().test.0, 0);
    assert!(test(1) == test(1) && test(1) != test(2));
    assert!(table.split(1.0, 0).is_err());
}

#[test]
fn a_class_may_have_the_name_of_its_column() {
    let table = read("y", "x,y\n1,y\n2,n\n3,y\n");
    assert_eq!(table.labels().to_vec().unwrap(), [1, 0, 1]);
}

#[test]
fn long_whole_numbers_keep_every_digit() {
    let labels = [
        "1234567890123456790",
        "1234567890123456789",
        "+01234567890123456789.0",
        "1.23456789012345679e18",
        "99999999999999999999",
        "1e20",
        "-9007199254740993",
    ];
    let table = read("2", String::from_iter(labels.map(|y| format!("5,{y}\n"))));
    assert_eq!(table.labels().to_vec().unwrap(), [2, 1, 1, 2, 3, 4, 0]);
    let names = [
        labels[6],
        labels[1],
        labels[0],
        labels[4],
        "100000000000000000000",
    ];
    assert_eq!(table.classes(), names);
}

#[test]
fn an_accent_may_be_decomposed() {
    let clean = format!("{HEADER}{BODY}");
    let decomposed = clean.replace('é', "e\u{301}").replace('è', "e\u{300}");
    assert_clean("espèce", &decomposed);
    assert_clean("espe\u{300}ce", &clean);
    assert_clean("espèce", clean.replacen('é', "e\u{301}", 1));
    assert_eq!(read("y", "e\u{301},y\n1,a\n2,b\n").columns(), ["é"]);
}

#[test]
fn doubtful_labels_are_read_with_a_warning() {
    let table = read("y", "x,y\n1,cat\n2,dog\n3,NA\n4,cat\n");
    assert_eq!(table.classes(), ["NA", "cat", "dog"]);
    let expected = "line 4, column 2 (\"y\"): \"NA\" may be a missing value";
    assert!(matches!(table.warnings(), [only] if only.starts_with(expected)));

    let warns = |rows: usize, label: fn(usize) -> f64| {
        let text = String::from_iter((0..rows).map(|row| format!("7,{}\n", label(row))));
        read("2", text).warnings().concat().contains("continuous")
    };
    assert!(warns(60, |row| (row % 5) as f64 / 4.0) && warns(400, |row| (row % 60) as f64));
    assert!(!warns(60, |row| (row % 10) as f64) && !warns(2000, |row| (row % 40) as f64));
}

#[test]
fn text_may_mix_encodings_but_not_be_cut_short() {
    let mixed = ["é€ ".as_bytes(), b"\x80\x81\x9f\xe9"].concat();
    assert_eq!(read_text(source(mixed)).unwrap(), "é€ €\u{81}Ÿé");
    for cut in [&b"\xff\xfea\0b"[..], b"\xfe\xff\0a\xd8\x3d"] {
        assert_refused("truncated or damaged", || read_text(source(cut)));
    }
}
