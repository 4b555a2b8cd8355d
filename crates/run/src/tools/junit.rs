//! The tests in a runner's JUnit XML.

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};

use sealrun_core::event::TestCase;

/// What a test that didn't pass has inside it.
const NOT_PASSED: [&str; 3] = ["failure", "error", "skipped"];
/// How googletest and others say, in an attribute, that a test didn't run or didn't pass.
const NOT_RUN: [&str; 7] = ["notrun", "skipped", "suppressed", "disabled", "failed", "fail", "error"];

/// `None` unless the file is whole and well formed.
pub fn read(xml: &str) -> Option<Vec<TestCase>> {
    let mut reader = Reader::from_str(xml);
    let mut cases = Vec::<TestCase>::new();
    reader.config_mut().expand_empty_elements = true;
    // For each open element, the innermost test around or at it.
    let mut open: Vec<Option<usize>> = Vec::new();
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) if tag.local_name().as_ref() == "testcase" => {
                open.push(Some(cases.len()));
                cases.push(case(&tag)?);
            }
            Event::Start(tag) => {
                let test = open.last().copied().flatten();
                match test {
                    _ if !NOT_PASSED.contains(&tag.local_name().as_ref()) => {}
                    Some(test) => {
                        let case = &mut cases[test];
                        case.skipped = tag.local_name().as_ref() == "skipped" && (case.passed || case.skipped);
                        case.passed = false;
                    }
                    // A whole suite has failed.
                    None => cases.push(TestCase {
                        class: String::new(),
                        name: "(suite)".into(),
                        passed: false,
                        skipped: false,
                    }),
                }
                open.push(test);
            }
            Event::End(_) => drop(open.pop()),
            Event::Eof => return open.is_empty().then_some(cases),
            _ => {}
        }
    }
}

fn case(tag: &BytesStart) -> Option<TestCase> {
    let attribute = |name: &str| match tag.try_get_attribute(name).ok()? {
        Some(found) => Some(quick_xml::escape::unescape(&found.value).ok()?.into_owned()),
        None => Some(String::new()),
    };
    let class = attribute("classname")?;
    let name = attribute("name")?;
    let has_run =
        [attribute("status")?, attribute("result")?].iter().all(|said| !NOT_RUN.contains(&&*said.to_lowercase()));
    // pytest leaves a test without a name where it was interrupted.
    Some(TestCase { passed: has_run && !name.is_empty(), skipped: false, class, name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_has_passed_only_if_nothing_says_otherwise() {
        let xml = r#"<?xml version="1.0"?><testsuites><testsuite>
            <testcase classname="a" name="x[&lt;1&gt;]"><system-out>&lt;failure/&gt;</system-out></testcase>
            <testcase name="failed"><failure/></testcase> <testcase name="broken"><error>e</error></testcase>
            <testcase name="skipped"><skipped/></testcase> <testcase name="off" status="notrun"/> <testcase time="0"/>
            </testsuite></testsuites>"#;
        let cases = read(xml).unwrap();
        assert_eq!(cases[0], TestCase { class: "a".into(), name: "x[<1>]".into(), passed: true, skipped: false });
        assert_eq!(Vec::from_iter(cases.iter().filter(|case| case.skipped).map(|case| &case.name)), ["skipped"]);
        assert_eq!((cases.len(), cases.iter().filter(|case| case.passed).count()), (6, 1));
    }

    #[test]
    fn a_file_that_is_cut_short_has_no_tests() {
        assert_eq!(read(r#"<testsuite><testcase name="a"/><testcase name="b">"#), None);
    }
}
