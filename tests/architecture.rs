//! The code has the shape that `docs/architecture.md` describes.
#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};

use fdb_operator::cluster::plan::gate::Intent;
use regex_lite::Regex;
use strum::IntoEnumIterator;

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn section(heading: &str) -> String {
    let page = std::fs::read_to_string(path("docs/architecture.md")).unwrap();
    page.split(&format!("# {heading}\n")).nth(1).unwrap().split("\n#").next().unwrap().into()
}

fn sources(place: PathBuf) -> Vec<PathBuf> {
    match place.is_dir() {
        true => place.read_dir().unwrap().flat_map(|entry| sources(entry.unwrap().path())).collect(),
        false => vec![place],
    }
}

#[test]
fn a_module_imports_only_those_that_the_manual_lists_above_it() {
    let layers = section("Layers");
    let layers = Vec::from_iter(layers.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()));
    let import = Regex::new(r"\bcrate::(\w+|\{[^}]*\})").unwrap();
    let root = path("src");
    for file in sources(root.clone()) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "bin"].contains(&top) {
            continue;
        }
        let rank = layers.iter().position(|layer| *layer == top);
        assert!(rank.is_some(), "docs/architecture.md does not list {top}");
        let text = std::fs::read_to_string(&file).unwrap();
        // A chain of `super` could leave its module unseen.
        assert!(!text.contains("super::super::"), "{} should name its imports from `crate`", file.display());
        for found in import.captures_iter(&text) {
            let mut modules = found[1].split(',').map(|name| name.trim_matches(['{', '}', ' ', '\n']));
            let is_allowed = modules.all(|module| layers[..=rank.unwrap()].contains(&module));
            assert!(is_allowed, "{} imports {}", file.display(), &found[0]);
        }
    }
}

#[test]
fn the_manual_shows_the_gates_table_and_explains_each_blocker() {
    let (table, meanings) = (section("What blocks each intent"), section("What each blocker means"));
    let shown = table.lines().filter(|line| line.starts_with("| `")).map(|line| {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        format!("{}: {}", cells[1], cells[3])
    });
    let rows = Intent::iter().map(|intent| {
        let blockers = Vec::from_iter(intent.blockers().iter().map(|blocker| format!("{blocker:?}"))).join(", ");
        format!("`{intent:?}`: {}", if blockers.is_empty() { "Nothing" } else { &blockers })
    });
    assert_eq!(Vec::from_iter(shown), Vec::from_iter(rows));
    for blocker in Intent::iter().flat_map(Intent::blockers) {
        assert!(meanings.contains(&format!("| `{blocker:?}` |")), "{blocker:?} is not explained");
    }
}
