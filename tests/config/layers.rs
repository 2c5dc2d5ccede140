//! Imports point one way.

use std::fs;

/// Each module may use only those before it.
const LAYERS: [&str; 10] =
    ["rule", "text", "protocol", "config", "redis", "telemetry", "scheduler", "service", "daemon", "cli"];

#[test]
fn no_module_uses_one_above_it() {
    for (height, layer) in LAYERS.iter().enumerate() {
        let stem = format!("{}/src/{layer}", env!("CARGO_MANIFEST_DIR"));
        let files =
            [format!("{stem}.rs"), format!("{stem}/**/*.rs")].map(|pattern| glob::glob(&pattern).unwrap());
        let files: Vec<_> = files.into_iter().flatten().flatten().collect();
        assert!(!files.is_empty(), "{layer}");
        for file in files {
            let source = fs::read_to_string(&file).unwrap();
            let above = LAYERS[height + 1..].iter().find(|above| source.contains(&format!("crate::{above}")));
            assert_eq!(above, None, "{}", file.display());
            assert!(!source.contains("crate::{"), "{}: a grouped import escapes this test", file.display());
        }
    }
}
