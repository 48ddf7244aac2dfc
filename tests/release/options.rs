//! The manual has every option of the table.

use crate::read;

#[test]
fn every_option_is_documented() {
    let (options, config) = (read("retry-runtime/docs/options.md"), read("retry-runtime/docs/template.md"));
    for row in retry_options::ROWS.iter().copied().flatten() {
        let page = if row.is_in_attribute { &options } else { &config };
        assert!(page.contains(&format!("`{}", row.name)), "document `{}` in retry-runtime/docs/options.md", row.name);
    }
}
