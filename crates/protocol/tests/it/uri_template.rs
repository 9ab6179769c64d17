use std::collections::BTreeMap;

use iri_string::spec::UriSpec;
use iri_string::template::UriTemplateStr;
use iri_string::template::simple_context::{SimpleContext, Value as Variable};
use proptest::prelude::*;
use serde_json::Value;
use toolweir_protocol::uri_template::{Matched, UriTemplate};
use toolweir_testkit::{data, read_json, seeded};

type Variables = BTreeMap<String, Matched>;

/// Expands with another implementation, so that the matcher is not judged by itself.
fn expand(template: &str, variables: &Variables) -> String {
    let mut context = SimpleContext::new();
    for (name, value) in variables.clone() {
        let value = match value {
            Matched::Text(text) => Variable::String(text),
            Matched::List(items) => Variable::List(items),
            Matched::Pairs(pairs) => Variable::Assoc(pairs),
        };
        context.insert(name, value);
    }
    // It takes only literals that are encoded already.
    let template =
        percent_encoding::utf8_percent_encode(template, percent_encoding::CONTROLS).to_string();
    UriTemplateStr::new(&template).unwrap().expand::<UriSpec, _>(&context).unwrap().to_string()
}

fn texts(template: &str, uri: &str) -> Option<Vec<(String, String)>> {
    let matched = UriTemplate::parse(template).unwrap().matches(uri, |_| false)?;
    let text = |(name, value)| match value {
        Matched::Text(text) => (name, text),
        other => panic!("{other:?}"),
    };
    Some(matched.into_iter().map(text).collect())
}

#[track_caller]
fn assert_matches(template: &str, uri: &str, expected: &[(&str, &str)]) {
    let expected = expected.iter().map(|(name, text)| (name.to_string(), text.to_string()));
    assert_eq!(texts(template, uri), Some(expected.collect()));
}

#[test]
fn values_are_decoded_exactly_once() {
    assert_matches(
        "docs:///{+path}",
        "docs:///a/r%C3%A9sum%C3%A9%20c++%2520.md",
        &[("path", "a/résumé c++%20.md")],
    );
    assert_matches("docs:///{+path}", "docs:///é.md", &[("path", "é.md")]);
    assert_matches("users://{email}", "users://a@b.example", &[("email", "a@b.example")]);
    assert_matches("é://{a}", "%c3%a9://x", &[("a", "x")]);
}

#[test]
fn query_variables_are_optional_and_come_in_any_order() {
    assert_matches("s://find{?q,page}", "s://find?page=2&q=a%26b", &[("page", "2"), ("q", "a&b")]);
    assert_matches("s://{+path}{?q}", "s://a/b?q=1", &[("path", "a/b"), ("q", "1")]);
    assert_matches("s://find{?q}", "s://find", &[]);
}

#[test]
fn what_no_expansion_gives_does_not_match() {
    for (template, uri) in [
        ("notes://{id}", "notes://a/b"),
        ("notes://{id}", "other://a"),
        ("notes://{id}", "notes://%FF"),
        ("notes://{id:2}", "notes://abc"),
        ("s://{a}/{a}", "s://x/y"),
        ("s://find{?q}", "s://find?other=1"),
        ("s://find{?q}", "s://find?q=1&q=2"),
    ] {
        assert_eq!(texts(template, uri), None, "{template} {uri}");
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn matching_undoes_expansion(a in "\\PC{1,8}", b in "\\PC{1,8}", c in "\\PC{0,8}", list in prop::collection::vec("\\PC{1,4}", 1..4)) {
        let variables = Variables::from([
            ("a".into(), Matched::Text(a)),
            ("b".into(), Matched::Text(b)),
            ("c".into(), Matched::Text(c)),
            ("list".into(), Matched::List(list)),
        ]);
        for template in ["x://{a}/{b}{/list*}{?c}", "x://{a,b}{;list}{?c}", "x://h{/a,b}{?list*}{&c}"] {
            let matched = UriTemplate::parse(template).unwrap().matches(&expand(template, &variables), |name| name == "list");
            prop_assert_eq!(matched.as_ref(), Some(&variables), "{}", template);
        }
    }

    #[test]
    fn what_matches_starts_with_the_prefix(literal in "[a-c/é说]{0,6}", value in "[a-z]{1,4}") {
        let template = UriTemplate::parse(&format!("x://{literal}{{a}}")).unwrap();
        for uri in [format!("x://{literal}{value}"), format!("x://{}{value}", literal.replace('é', "%C3%A9"))] {
            prop_assert!(template.matches(&uri, |_| false).is_some() && uri.starts_with(template.prefix()));
        }
    }

    #[test]
    fn templates_are_judged_as_another_parser_judges_them(template in "[a{}+#./;?&,*:1% ]{0,9}") {
        prop_assert_eq!(UriTemplate::parse(&template).is_ok(), UriTemplateStr::new(&template).is_ok());
    }
}

#[test]
fn a_template_that_is_accepted_can_match_however_many_variables_it_has() {
    for count in [1, 30, 62, 63, 64, 80, 200, 1000] {
        match UriTemplate::parse(&format!("{{+{}}}", vec!["a"; count].join(","))) {
            Ok(template) => assert!(template.matches("tea", |_| false).is_some(), "{count}"),
            Err(error) => assert!(error.to_string().contains("too large"), "{count}: {error}"),
        }
    }
}

/// Each case of a file in the official suite, with its group's variables.
fn cases(file: &str) -> Vec<(String, Value, Value)> {
    let groups = read_json(&data(&format!("uritemplate/{file}.json")));
    let cases = groups.as_object().unwrap().values().flat_map(|group| {
        let case = |case: &Value| {
            (case[0].as_str().unwrap().into(), case[1].clone(), group["variables"].clone())
        };
        group["testcases"].as_array().unwrap().iter().map(case)
    });
    cases.collect()
}

#[test]
#[ignore = "needs the public test data"]
fn the_official_expansions_round_trip() {
    let (mut checked, mut failures) = (0, Vec::new());
    for (template, expected, variables) in
        ["spec-examples", "spec-examples-by-section", "extended-tests"].into_iter().flat_map(cases)
    {
        let parsed = UriTemplate::parse(&template).unwrap();
        // Reserved expansion passes `%2F` through, so its result could have come from `%2F` or `/`.
        let has_escape = parsed.variables().any(|name| variables[name].to_string().contains('%'));
        let is_reversible = !(has_escape && (template.contains("{+") || template.contains("{#")));
        let uris = expected.as_array().cloned().unwrap_or(vec![expected]);
        for uri in uris.iter().map(|uri| uri.as_str().unwrap()) {
            let is_list = |name: &str| variables[name].is_array() || variables[name].is_object();
            let again = parsed.matches(uri, is_list).map(|matched| expand(&template, &matched));
            checked += 1;
            if again.is_none() || (is_reversible && !uris.contains(&again.clone().into())) {
                failures.push(format!("{template} {uri} -> {again:?}"));
            }
        }
    }
    assert_eq!(failures, [""; 0]);
    assert!(checked >= 234);
}

#[test]
#[ignore = "needs the public test data"]
fn the_official_invalid_templates_are_refused() {
    let cases = cases("negative-tests");
    assert_eq!(cases.len(), 36);
    for (template, _, variables) in cases {
        // A prefix of a map is well formed, and fails only when it is expanded.
        if let Ok(parsed) = UriTemplate::parse(&template) {
            assert!(
                template.contains(':')
                    && parsed.variables().all(|name| variables[name].is_object()),
                "{template}"
            );
        }
    }
}
