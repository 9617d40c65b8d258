//! Holds the order of imports that the crate's documentation gives.

use std::path::Path;

const LAYERS: [&str; 10] = [
    "admin",
    "listener",
    "routing",
    "actions",
    "filters",
    "tls",
    "upstream",
    "telemetry",
    "message",
    "config",
];

fn source_under(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => {
            entries.map(|entry| source_under(&entry.expect("an entry").path())).collect()
        }
        Err(_) => std::fs::read_to_string(path).expect("a source file"),
    }
}

#[test]
fn no_layer_imports_one_above_it() {
    for (depth, layer) in LAYERS.iter().enumerate() {
        let source = source_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer));
        assert!(!source.contains("crate::{"), "{layer} hides its imports from this test");
        for above in &LAYERS[..depth] {
            assert!(!source.contains(&format!("crate::{above}")), "{layer} imports {above}");
        }
    }
}
