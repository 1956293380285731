use std::{fs, process::Command};

use crate::examples::example;

const CLEAN: &str = "id,lower,upper,size\na,0,2,1024\né,1,3,2048\nc,2,4,1024\n";

/// Standard output and standard error of a run that must exit with `code`.
#[track_caller]
fn run(content: impl AsRef<[u8]>, code: i32) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.csv"), content).unwrap();
    let output = Command::new(example("pack"))
        .current_dir(&folder)
        .arg("in.csv")
        .output()
        .unwrap();
    let [rows, report] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{report}");
    (rows, report)
}

#[track_caller]
fn assert_refused(content: &str, cause: &str) {
    let (rows, report) = run(content, 1);
    assert_eq!((rows.as_str(), report.lines().count()), ("", 1));
    assert!(
        report.starts_with(&format!("error: in.csv: {cause}")),
        "{report}"
    );
}

#[test]
fn it_prints_offsets_and_reports_the_height() {
    let (rows, report) = run(CLEAN, 0);
    assert_eq!(
        rows,
        "id,lower,upper,size,offset\na,0,2,1024,2048\né,1,3,2048,0\nc,2,4,1024,2048\n"
    );
    assert!(
        report.starts_with("height 3072, floor 3072, ratio 1.0000"),
        "{report}"
    );

    let (again, report) = run(&rows, 0);
    assert_eq!(again, rows);
    assert!(
        report.starts_with("ignoring the column \"offset\""),
        "{report}"
    );

    for header in ["id,lower,upper,size", "id;lower;upper;size"] {
        assert_eq!(run(header, 0).0, "id,lower,upper,size,offset\n");
    }
    let (rows, _) = run("id;lower;upper;size\nx,1,2,3,4,5,y;0;1;8\n", 0);
    assert!(rows.ends_with("\"x,1,2,3,4,5,y\",0,1,8,0\n"), "{rows}");
}

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!(
            "sep=;\n{}",
            CLEAN.replace(',', ";").replace("1024", "1 024,00")
        ),
        CLEAN.replace(',', "\t").replace("1024", "1024.0"),
        CLEAN.replace(',', " , ").replace('\n', ",,\n,,,\n\n"),
        CLEAN.replace("2048", "\"2,048\""),
        CLEAN.replace("2048", "2.048E+03"),
        format!("Step 12, size study\n\n{CLEAN}# the end, at last\nid,lower,upper,size"),
        ",Size,ID,note,Upper,Lower\n0,1024,a,,2,0\n1,2048,é,\"x\ny\",3,1\n2,1024,c,,4,2".into(),
    ];
    let utf16 = [0xfeff]
        .into_iter()
        .chain(CLEAN.encode_utf16())
        .flat_map(u16::to_le_bytes);
    let latin1 = CLEAN.chars().map(|c| c as u8);
    let expected = run(CLEAN, 0).0;
    for content in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16.collect(), latin1.collect()])
    {
        assert_eq!(
            run(&content, 0).0,
            expected,
            "{}",
            String::from_utf8_lossy(&content)
        );
    }
}

#[test]
fn ids_stay_text() {
    let ids = [
        "007",
        "7",
        "1e3",
        "#4",
        "\"a,b\"",
        "\"say \"\"x\"\"\"",
        "\"two\nlines\"",
        "<b>",
        "\"\"\"quoted\"\"\"",
    ];
    let rows = |end: &str| {
        String::from_iter(
            (0..)
                .zip(ids)
                .map(|(time, id)| format!("{id},{time},{},8{end}\n", time + 1)),
        )
    };
    let output = run(format!("id,lower,upper,size\n{}", rows("")), 0).0;
    assert_eq!(
        output,
        format!("id,lower,upper,size,offset\n{}", rows(",0"))
    );
}

#[test]
fn a_malformed_row_is_refused_by_its_line() {
    for (row, cause) in [
        ("d,0,1", "size is missing"),
        (",0,1,8", "id is missing"),
        ("d,0,1,8,192", "\"192\" lies beyond the last column"),
        ("d,zero,1,8", "lower is \"zero\""),
        ("d,0,1,-8", "size is \"-8\""),
        ("d,0,1.5,8", "upper is \"1.5\""),
        ("d,0,1,1.000", "size is \"1.000\""),
        ("d,0,1,1.05E+12", "size is \"1.05E+12\""),
        (
            "d,0,1,18446744073709551616",
            "size is \"18446744073709551616\"",
        ),
        (
            "d,0,1,18446744073709551615",
            "the sizes add up to more than",
        ),
        ("d,5,4,8", "upper (4) must be above lower (5)"),
        ("d,5,5,8", "upper (5) must be above lower (5)"),
        ("Total,3,9,4096", "this row is the total of those above"),
        ("c,0,1,8", "the id \"c\" is also on line 4"),
        ("\"d,0,1,8", "a quote is never closed"),
    ] {
        assert_refused(
            &format!("{CLEAN}\n\n{row}\nz,0,1,8\n"),
            &format!("line 7: {cause}"),
        );
    }
}

#[test]
fn a_bad_header_is_refused() {
    assert_refused("", "the file is empty");
    assert_refused("a,0,1,8\n", "line 1: no column is named id");
    assert_refused(
        "Title\nid,lower,upper,bytes\n",
        "line 2: no column is named size",
    );
    assert_refused(
        "id,lower,upper,size,Size\n",
        "line 1: two columns are named size",
    );
    assert_refused(
        &format!("z,0,1,8\n{CLEAN}"),
        "line 1: a buffer stands above the header",
    );
}

#[test]
fn too_many_rows_are_refused() {
    let rows = String::from_iter((0..=100_000).map(|id| format!("{id},0,1,8\n")));
    assert_refused(
        &format!("id,lower,upper,size\n{rows}"),
        "line 100002: the limit is 100000 buffers",
    );
}
