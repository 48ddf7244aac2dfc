//! The manual: its links and its samples.

use std::{fs, path::PathBuf, sync::LazyLock};

use regex::Regex;

use crate::{in_checkout, read};

const PACKAGES: [&str; 6] = [
    "retry-macros",
    "retry-options",
    "retry-runtime",
    "integrations/retry-http",
    "integrations/retry-sqlx",
    "integrations/retry-durable",
];

const MANUAL: &str = "retry-runtime/docs";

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
    let (samples, readme, pages) = (read("docs/samples.rs"), read("README.md"), all_pages());
    assert!(!pages.is_empty());
    for page in pages {
        assert!(samples.contains(&format!("{}\"", page.trim_start_matches("docs/"))), "add {page} to docs/samples.rs");
        assert!(readme.contains(&format!("({page})")), "add {page} to the README's table");
    }
}

#[test]
fn every_page_is_in_the_contents_and_in_rustdoc() {
    let (contents, modules) = (read(format!("{MANUAL}/README.md")), read("retry-runtime/src/manual.rs"));
    for page in pages_in(MANUAL).iter().filter(|page| *page != "README.md") {
        assert!(contents.contains(&format!("({page})")), "add {page} to {MANUAL}/README.md");
        assert!(modules.contains(&format!("\"docs/{page}\"")), "add {page} to retry-runtime/src/manual.rs");
    }
}

/// Every page in the repository, by its path.
fn all_pages() -> Vec<String> {
    let folders = [
        "docs",
        MANUAL,
        "integrations/retry-http/docs",
        "integrations/retry-sqlx/docs",
        "integrations/retry-durable/docs",
    ];
    folders
        .into_iter()
        .flat_map(|folder| pages_in(folder).into_iter().map(move |page| format!("{folder}/{page}")))
        .collect()
}

#[test]
fn each_page_stands_once() {
    let mut titles: Vec<_> = all_pages().iter().map(|page| read(page).lines().next().unwrap().to_owned()).collect();
    titles.sort();
    assert_eq!(titles.windows(2).find(|pair| pair[0] == pair[1]), None);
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
    for page in all_pages().into_iter().map(PathBuf::from).chain(["README.md".into(), "CHANGELOG.md".into()]) {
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
    assert_eq!(format!("error{shown}"), read("tests/ui/readme.stderr").replace("readme.rs", "src/main.rs"));
}
