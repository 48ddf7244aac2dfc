//! The manual: its links, its samples, and the copies of it that the packages show in rustdoc.
//!
//! A package holds only its own folder, and a checkout without symlinks would put a path in place of each one. So the
//! packages have copies, and `UPDATE_DOCS=1 cargo test --test release` writes them.

use std::{fs, path::Path, sync::LazyLock};

use regex::{Captures, Regex};

use crate::{in_checkout, read};

const PACKAGES: [&str; 4] = ["retry-macros", "retry-runtime", "integrations/retry-http", "integrations/retry-sqlx"];

/// A link or a picture in Markdown. The anchor has its `#`.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<picture>!?)\[(?<text>[^\[\]]+)\]\((?<path>[^()# ]*)(?<anchor>(?:#[^() ]+)?)\)").unwrap()
});

/// The names of the Markdown files in a folder, in order.
fn pages_in(folder: &str) -> Vec<String> {
    let files = fs::read_dir(in_checkout(folder)).unwrap().map(|file| file.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    let mut names: Vec<_> = pages.map(|page| page.file_name().unwrap().to_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

/// The pages that a package shows. The runtime has all but the one for contributors.
fn pages_of(package: &str) -> Vec<String> {
    let names: &[&str] = match package {
        "retry-runtime" => return pages_in("docs").into_iter().filter(|page| page != "architecture.md").collect(),
        "retry-macros" => &["blocks.md", "defaults.md", "matching.md", "options.md", "recovery.md"],
        "integrations/retry-http" => &["http.md"],
        _ => &["sql.md"],
    };
    names.iter().map(ToString::to_string).collect()
}

/// A page as rustdoc can show it, which has no way to link to a file or to the `docs` of another crate.
fn copy_for(package: &str, page: &str) -> String {
    let in_rustdoc = pages_of("retry-runtime");
    let original = read(format!("docs/{page}"));
    let copy = LINK.replace_all(&original, |link: &Captures<'_>| {
        let (text, path, anchor) = (&link["text"], &link["path"], &link["anchor"]);
        let module = path.strip_suffix(".md").filter(|_| in_rustdoc.iter().any(|page| page == path));
        match module {
            _ if path.is_empty() => link[0].to_owned(),
            _ if !link["picture"].is_empty() => format!("*{text}: see `docs/{path}` in the repository.*"),
            Some(module) if package == "retry-runtime" => format!("[{text}](crate::docs::{module}{anchor})"),
            Some(module) => format!("{text} (`retry_runtime::docs::{module}`)"),
            None => format!("{text} (in the repository)"),
        }
    });
    // The note comes last, since rustdoc lists a module with its first line.
    format!("{copy}\n<!-- Generated from docs/{page}. Edit that file. -->\n")
}

#[test]
fn the_packages_have_true_copies_of_their_pages() {
    for package in PACKAGES {
        for page in pages_of(package) {
            let (path, copy) = (format!("{package}/doc/{page}"), copy_for(package, &page));
            if std::env::var_os("UPDATE_DOCS").is_some() {
                fs::write(in_checkout(&path), &copy).unwrap();
            }
            assert!(read(&path) == copy, "{path} is stale; run `UPDATE_DOCS=1 cargo test --test release`");
        }
        assert_eq!(pages_in(&format!("{package}/doc")), pages_of(package), "delete the pages that are left over");
    }
}

#[test]
fn the_packages_have_true_copies_of_the_licences() {
    for package in PACKAGES {
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            let copy = format!("{package}/{licence}");
            assert!(!in_checkout(&copy).is_symlink(), "{copy} is a symlink");
            assert!(read(licence) == read(&copy), "run `cp {licence} {copy}`");
        }
    }
}

/// A registry shows a README apart from the repository, where a relative link leads nowhere.
#[test]
fn the_readmes_of_the_packages_have_no_links() {
    for package in PACKAGES {
        assert_eq!(LINK.find(&read(format!("{package}/README.md"))).map(|link| link.as_str()), None, "{package}");
    }
}

#[test]
fn every_page_of_the_manual_is_compiled_and_listed() {
    let (samples, readme, pages) = (read("docs/samples.rs"), read("README.md"), pages_in("docs"));
    assert!(!pages.is_empty());
    for page in pages {
        assert!(samples.contains(&format!("\"{page}\"")), "add {page} to docs/samples.rs");
        assert!(readme.contains(&format!("(docs/{page})")), "add {page} to the README's table");
    }
}

#[test]
fn every_page_is_in_the_contents_and_in_rustdoc() {
    let (contents, modules) = (read("docs/README.md"), read("retry-runtime/src/docs.rs"));
    for page in pages_in("docs").iter().filter(|page| *page != "README.md") {
        assert!(contents.contains(&format!("({page})")), "add {page} to docs/README.md");
        let is_a_module = modules.split_whitespace().any(|module| format!("{module}.md") == *page);
        assert_eq!(is_a_module, pages_of("retry-runtime").contains(page), "{page} in retry-runtime/src/docs.rs");
    }
}

/// The anchors that GitHub and rustdoc give to a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with("##")).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |letter: &char| letter.is_alphanumeric() || matches!(letter, ' ' | '-' | '_');
    let anchor = |heading: &str| heading.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-");
    headings.map(|heading| format!("#{}", anchor(heading))).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut links = 0;
    for page in pages_in("docs").iter().map(|page| Path::new("docs").join(page)).chain(["README.md".into()]) {
        for link in LINK.captures_iter(&read(&page)) {
            let target = if link["path"].is_empty() { page.clone() } else { page.with_file_name(&link["path"]) };
            let has_anchor = || anchors(&read(&target)).iter().any(|anchor| *anchor == link["anchor"]);
            let exists = in_checkout(&target).exists() && (link["anchor"].is_empty() || has_anchor());
            assert!(exists, "{}: {} leads nowhere", page.display(), &link[0]);
            links += 1;
        }
    }
    assert!(links > 100, "only {links} links were found");
}

#[test]
fn the_readme_shows_a_real_compile_error() {
    let readme = read("README.md");
    let (_, rest) = readme.split_once("```text\nerror").unwrap();
    let (shown, _) = rest.split_once("```").unwrap();
    assert_eq!(format!("error{shown}"), read("tests/ui/readme.stderr").replace("tests/ui/readme.rs", "src/main.rs"));
}
