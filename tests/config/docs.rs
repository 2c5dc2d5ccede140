//! The configs and the schema that the project publishes are true.

use std::fs;
use std::path::Path;

use crate::support::Site;

#[test]
fn every_toml_example_loads() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let mut examples = vec![fs::read_to_string(root.join("config/refilld.toml")).unwrap()];
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(page).unwrap();
        examples
            .extend(text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()));
    }
    assert!(examples.len() > 5);
    for example in examples {
        let outcome = Site::verbatim(&example).cli("check");
        assert_eq!(outcome.code, 0, "{example}\n{outcome:?}");
    }
}

#[test]
fn the_published_schema_is_the_generated_one() {
    let generated = Site::verbatim("").cli("generate schema").stdout;
    assert!(
        generated == include_str!("../../config/refilld.schema.json"),
        "write it again with `refilld generate schema`"
    );
}
