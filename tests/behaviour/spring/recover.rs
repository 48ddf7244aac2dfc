use retry_runtime::{recover, retryable};

use super::{
    rows,
    thrown::{Base, Other, Script, Thrown, outcome, throw},
};
use crate::support::Journal;

/// Spring fails on these when they run, or picks by chance. Here they do not compile: see `tests/ui`.
#[rustfmt::skip]
const COMPILE_ERRORS: &[&str] = &[
    // recover_wrong_argument.rs
    "fewer_args_not_prefix", "wrong_arg_types", "closer_type_wrong_args_wins", "tie_full_args_beats_wrong",
    // recover_extra_argument.rs
    "more_args_reference", "more_args_primitive",
    // recover_unreceivable_error.rs: the first parameter is always the error.
    "error_param_not_first", "no_error_param", "named_no_error_param",
    // recover_same_errors.rs
    "typed_beats_no_error_param", "tie_full_args_beats_fewer", "tie_identical_1", "tie_identical_2", "tie_identical_3", "tie_identical_4",
    // recover_unmarked.rs
    "named_missing", "named_without_recover_annotation",
    // recover_wrong_success.rs
    "return_type_mismatch", "return_type_void", "return_supertype", "return_subtype", "exact_return_beats_closer_type",
    // max_attempts.rs
    "max_attempts_0", "max_attempts_0_no_recover",
    // Rust has no overloading.
    "named_overloads_1", "named_overloads_2",
];

struct Bean {
    case: &'static str,
    script: Script,
    invoked: Journal,
}

impl Bean {
    fn note(&self, handler: &str, arguments: &[&dyn std::fmt::Display]) -> String {
        let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        self.invoked.note(format_args!("{handler}({})", arguments.join(",")));
        "recovered".to_owned()
    }

    #[recover]
    fn any(&self, error: &Thrown, a: &str, b: i32) -> String {
        self.note("rException", &[error, &a, &b])
    }

    #[recover]
    fn base(&self, error: &Base, a: &str, b: i32) -> String {
        self.note("rBase", &[error, &a, &b])
    }

    #[recover(Base::Child)]
    fn child(&self, error: &Base, a: &str, b: i32) -> String {
        self.note("rChild", &[error, &a, &b])
    }

    #[recover(Base::Child)]
    fn child_alone(&self, error: &Base) -> String {
        self.note("rChild", &[error])
    }

    #[recover]
    fn other(&self, error: &Other, a: &str, b: i32) -> String {
        self.note("rOther", &[error, &a, &b])
    }

    #[recover]
    fn ignores_error(&self, _: &Thrown, a: &str, b: i32) -> String {
        self.note("rNone", &[&a, &b])
    }

    #[recover]
    fn nothing(&self) -> String {
        self.note("r", &[])
    }

    #[recover]
    fn error_only(&self, error: &Base) -> String {
        self.note("r", &[error])
    }

    #[recover]
    fn first_only(&self, error: &Base, a: &str) -> String {
        self.note("r", &[error, &a])
    }

    #[recover(Base::Child)]
    fn throws(&self, error: Thrown, a: &str, b: i32) -> Result<String, Thrown> {
        self.note("rChild", &[&error, &a, &b]);
        Err(match self.case {
            "recover_rethrows" => error,
            "recover_throws_retryable" => throw("Child"),
            "recover_throws_checked" => throw("IOException"),
            _ => throw("Other"),
        })
    }
}

macro_rules! methods {
    ($($method:ident($($options:tt)*): $cases:pat,)*) => {
        impl Bean {
            $(#[retryable($($options)*)]
            fn $method(&self, _: &str, _: i32) -> Result<String, Thrown> {
                self.script.attempt()
            })*

            fn call(&self) -> Result<String, Thrown> {
                match self.case {
                    $($cases => self.$method("x", 7),)*
                    case => panic!("no method for {case}"),
                }
            }
        }
    };
}

methods! {
    plain(recover = Self::base): "success_no_recover" | "exhausted" | "exhausted_gets_last_error" | "no_matching_type" | "named",
    alone(): "no_recover_declared",
    alone_excluded(exclude = Base::Child): "no_recover_declared_excluded",
    excluded(exclude = Base::Child, recover = Self::base): "excluded_is_recovered",
    not_included(include = Other, recover = Self::base): "not_included_is_recovered",
    included(include = Base::Child, recover = Self::base): "non_retryable_on_second_attempt" | "recover_ignores_causes",
    barred(not_recoverable = Base::Child, recover = Self::base): "not_recoverable_is_still_retried" | "not_recoverable_subclass"
        | "not_recoverable_other_type" | "not_recoverable_as_cause" | "not_recoverable_only_last_error_counts",
    barred_and_excluded(exclude = Base::Child, not_recoverable = Base::Child, recover = Self::base): "not_recoverable_and_excluded",
    other_excluded(exclude = Other, recover = Self::base): "no_matching_type_excluded",
    other_barred(not_recoverable = Other, recover = Self::base): "no_matching_type_not_recoverable",
    closest(recover = [Self::any, Self::base, Self::child]): "closest_grandchild" | "closest_child" | "closest_sibling" | "closest_base" | "closest_other",
    no_params(recover = Self::nothing): "no_params" | "named_no_params",
    catch_all(recover = [Self::ignores_error, Self::other]): "no_error_param_is_fallback",
    no_arguments(recover = Self::error_only): "error_only" | "named_error_only",
    fewer_arguments(recover = Self::first_only): "fewer_args_prefix" | "named_one_arg_fewer",
    closer_with_fewer(recover = [Self::child_alone, Self::base]): "closer_type_fewer_args_wins",
    only_child(recover = Self::child): "named_type_mismatch",
    failing(recover = [Self::throws, Self::other]): "recover_throws" | "recover_rethrows" | "recover_throws_no_second_recover" | "recover_throws_checked",
    failing_retryably(include = Base::Child, recover = Self::throws): "recover_throws_retryable",
    once(max_attempts = 1, recover = Self::base): "max_attempts_1",
}

#[test]
fn every_row() {
    for row in rows(include_str!("recover.tsv")).into_iter().filter(|row| !COMPILE_ERRORS.contains(&row["case"])) {
        let bean = Bean { case: row["case"], script: Script::new(row["script"]), invoked: Journal::default() };
        let result = bean.script.clock.run(|| bean.call());
        let (invoked, expected) = match row["case"] {
            // Departure: recovery looks at causes.
            "recover_ignores_causes" => ("r(Child,x,7)", "return recovered".to_owned()),
            // Departure: naming a function changes nothing about which parameters it may have.
            "named_error_only" => ("r(Child)", "return recovered".to_owned()),
            "named_no_params" => ("r()", "return recovered".to_owned()),
            // Departure: an error that nothing handles is not wrapped.
            _ => (row["recover_invoked"], row["outcome"].replace("ExhaustedRetryException<", "")),
        };
        let mut ran = bean.invoked.entries().join(" ");
        // The table calls a class's only recover method `r`.
        if let (true, Some((_, arguments))) = (invoked.starts_with("r("), ran.split_once('(')) {
            ran = format!("r({arguments}");
        }
        assert_eq!((ran.as_str(), outcome(&result)), (invoked.trim_start_matches('-'), expected), "{row:?}");
        assert_eq!(
            [bean.script.attempts(), bean.script.clock.waits().len()].map(|count| count.to_string()),
            [row["attempts"], row["sleeps"]],
            "{row:?}"
        );
    }
}
