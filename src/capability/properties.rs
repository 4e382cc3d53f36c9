//! Properties of validation.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::manifest::Declaration;
use crate::test_support::{TestFolder, check, quick_and_slow, some_tools};

quick_and_slow!(
    a_damaged_manifest_is_accepted_or_refused_with_a_reason,
    a_fault_is_reported_where_it_was_planted,
    toml_and_yaml_forms_agree,
);

fn a_damaged_manifest_is_accepted_or_refused_with_a_reason(cases: u32) {
    let folder = TestFolder::new();
    let catalog = folder.catalog();
    check(cases, damaged(), |(name, text)| {
        if let Err(faults) = catalog.check_text(name, &text) {
            assert!(!faults.is_empty());
            assert!(faults.iter().all(|fault| !fault.message.is_empty()));
        }
    });
}

fn a_fault_is_reported_where_it_was_planted(cases: u32) {
    let folder = TestFolder::new();
    let catalog = folder.catalog();
    let formats = select(vec![("a.toml", " = "), ("a.yaml", ": ")]);
    let comments = proptest::collection::vec("(#[a-z 日é]{0,9})?", 0..6);
    let layout = (select(vec!["", "\u{feff}"]), select(vec!["\n", "\r\n"]));
    let values = (formats, comments, layout, "[a-z日é]{1,9}");
    check(
        cases,
        values,
        |((file, is), mut lines, (start, end), word)| {
            lines.push(format!("name{is}\"a\""));
            lines.push(format!("description{is}\"d\""));
            let before = format!("prompt{is}{{user{is}\"{word}\", ");
            lines.push(format!("{before}planted{is}1}}"));
            let text = format!("{start}{}{end}", lines.join(end));

            let faults = catalog.check_text(file, &text).err().unwrap();
            let fault = faults.iter().find(|fault| fault.text == "planted").unwrap();
            assert_eq!(fault.line, lines.len());
            assert_eq!(fault.column, before.chars().count() + 1);
        },
    );
}

fn toml_and_yaml_forms_agree(cases: u32) {
    let folder = TestFolder::new();
    let catalog = folder.catalog();
    let verdict = |name, text: String| {
        catalog
            .check_text(name, &text)
            // Only the file that it comes from may differ.
            .map(|capability| Declaration {
                source: None,
                ..(*capability).clone()
            })
            .map_err(|faults| BTreeSet::from_iter(faults.into_iter().map(|fault| fault.message)))
    };
    check(cases, manifest(), |manifest| {
        let toml = verdict("a.toml", toml::to_string(&manifest).unwrap());
        let yaml = verdict("a.yaml", serde_saphyr::to_string(&manifest).unwrap());
        assert_eq!(toml, yaml);
    });
}

fn manifest() -> impl Strategy<Value = Value> {
    let text = || {
        let tricky = vec!["{{ x }}", "{{ y }}", "no", "1.0", "~", "docs/**", "{% if"];
        prop_oneof![
            "[a-z 日本:#'\"\\\\\n-]{1,12}",
            select(tricky).prop_map(String::from)
        ]
    };
    let contract = (some_tools(), some_tools(), any::<bool>(), text());
    (contract, text(), text(), 0..3_u32).prop_map(|(contract, description, user, turns)| {
        let (requires, forbids, reversible, pattern) = contract;
        json!({
            "name": "a",
            "description": description,
            "budget": {"turns": turns},
            "inputs": {"x": {"default": pattern}},
            "prompt": {"user": user},
            "contract": {
                "requires": requires,
                "forbids": forbids,
                "reversible": reversible,
                "scope": {"deny": [pattern]},
            },
        })
    })
}

/// A real manifest with a few pieces replaced.
fn damaged() -> impl Strategy<Value = (&'static str, String)> {
    let originals = vec![
        ("a.toml", include_str!("../../capabilities/task.toml")),
        (
            "a.toml",
            include_str!("../../examples/capabilities/run-tests.toml"),
        ),
        (
            "a.yaml",
            include_str!("../../examples/capabilities/article-review.yaml"),
        ),
        (
            "a.yaml",
            include_str!("../../examples/capabilities/commit-message.yaml"),
        ),
    ];
    let piece = select(vec![
        "",
        "\"",
        "'",
        "[",
        "]",
        "{{",
        "{%",
        "}}",
        "\n",
        "\t",
        "  ",
        ": ",
        "- ",
        "&a ",
        "*a",
        "<<: ",
        "=",
        ".",
        "\\u12",
        "日",
        "\r",
        "\x1b",
        "|",
        "!!",
        "\u{feff}",
        "9999999999999999999999",
    ]);
    (
        select(originals),
        proptest::collection::vec((any::<proptest::sample::Index>(), 0..12_usize, piece), 1..4),
    )
        .prop_map(|((name, original), edits)| {
            let mut text = original.to_owned();
            for (place, length, piece) in edits {
                let start = text.floor_char_boundary(place.index(text.len()));
                text.replace_range(start..text.ceil_char_boundary(start + length), piece);
            }
            (name, text)
        })
}
