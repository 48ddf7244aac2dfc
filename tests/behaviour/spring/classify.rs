use retry_runtime::{Matcher, RetryTemplate, matcher, retryable};

use super::{
    rows,
    thrown::{Base, Other, Script, Thrown, outcome, throw},
};

type Annotated = fn(&Script) -> Result<String, Thrown>;

/// The function with the row's lists. A matcher in both lists does not compile, so those have none.
fn annotated(include: &str, exclude: &str) -> Option<Annotated> {
    macro_rules! functions {
        ($($lists:pat => ($($options:tt)*),)*) => {
            match (include, exclude) {
                $($lists => {
                    #[retryable($($options)*)]
                    fn call(script: &Script) -> Result<String, Thrown> {
                        script.attempt()
                    }
                    Some(call)
                })*
                _ => None,
            }
        };
    }
    functions! {
        ("-", "-") => (),
        ("-", "Base") => (exclude = Base),
        ("-", "Child") => (exclude = Base::Child),
        ("-", "Other") => (exclude = Other),
        ("Base", "-") => (value = Base),
        ("Base", "Child") => (include = Base, exclude = Base::Child),
        ("Base", "Other") => (include = Base, exclude = Other),
        ("Child", "-") => (include = Base::Child),
        ("Child", "Base") => (include = Base::Child, exclude = Base),
        ("Child", "Other") => (include = Base::Child, exclude = Other),
        ("Base,Other", "-") => (include = [Base, Other]),
        ("Base,Other", "Child") => (include = [Base, Other], exclude = Base::Child),
        ("Base,GrandChild", "-") => (include = [Base, Base::Child { grand: true, .. }]),
        ("Base,GrandChild", "Child") => (include = [Base, Base::Child { grand: true, .. }], exclude = Base::Child),
        ("Base,GrandChild", "Other") => (include = [Base, Base::Child { grand: true, .. }], exclude = Other),
    }
}

fn list(names: &str) -> Option<Matcher<Thrown>> {
    match names {
        "Base" => Some(matcher!(Thrown => Base)),
        "Child" => Some(matcher!(Thrown => Base::Child)),
        "Other" => Some(matcher!(Thrown => Other)),
        "Base,Other" => Some(matcher!(Thrown => [Base, Other])),
        "Base,GrandChild" => Some(matcher!(Thrown => [Base, Base::Child { grand: true, .. }])),
        _ => None,
    }
}

/// Departure: any excluded link stops the retry, where Spring lets an included outer link win.
const EXCLUDED_CAUSE_WINS: &[(&str, &str, &str)] = &[
    ("Base", "Child", "Base<Child"),
    ("Child", "Base", "Child<Base"),
    ("Base,Other", "Child", "Other<Child"),
    ("Base,Other", "Child", "Base<Child"),
    ("Base,GrandChild", "Child", "Base<Child"),
    ("Base,GrandChild", "Other", "Child<Other"),
];

#[test]
fn every_row() {
    for row in rows(include_str!("classify.tsv")) {
        let (include, exclude, thrown) = (row["include"], row["exclude"], row["thrown"]);
        let builder =
            list(include).into_iter().fold(RetryTemplate::builder_for(), retry_runtime::RetryTemplateBuilder::include);
        let template = list(exclude).into_iter().fold(builder, retry_runtime::RetryTemplateBuilder::exclude).build();
        // Departure: a matcher in both lists is refused.
        if exclude != "-" && include.split(',').any(|name| name == exclude) {
            assert!(template.unwrap_err().to_string().contains("in both"), "{row:?}");
            continue;
        }
        let mut expected = row["attempts"].parse().unwrap();
        if EXCLUDED_CAUSE_WINS.contains(&(include, exclude, thrown)) {
            assert!(
                expected == 3 && list(exclude).unwrap().matches(&throw(thrown.split_once('<').unwrap().1)),
                "{row:?}"
            );
            expected = 1;
        }
        let (template, function) = (template.unwrap(), annotated(include, exclude).unwrap());
        let through_template = |script: &Script| template.execute(|| script.attempt());
        for call in [&function as &dyn Fn(&Script) -> _, &through_template] {
            let script = Script::new(thrown);
            assert_eq!(outcome(&script.clock.run(|| call(&script))), format!("throw {thrown}"));
            assert_eq!(script.attempts(), expected, "{row:?}");
        }
    }
}
