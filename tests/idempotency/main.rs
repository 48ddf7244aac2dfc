//! Idempotency. With the `redis` feature, against a real server too.

mod data;
mod doubt;
mod flush;
mod format;
mod json;
mod key_parts;
#[path = "../support/listening.rs"]
mod listening;
mod logs;
mod memory;
mod options;
mod own_stores;
mod panics;
mod races;
#[cfg(feature = "redis")]
mod redis;
mod replays;
mod room;
mod settling;
mod slow_stores;
mod suite;
mod support;
mod table;

/// Runs each test against both stores. Memory follows a paused clock where no real thread takes part.
macro_rules! on_both_stores {
    ($($module:ident::$test:ident, paused = $paused:literal;)*) => {
        mod on_memory {
            $(#[tokio::test(start_paused = $paused)]
            async fn $test() {
                crate::$module::$test(crate::support::Store::ours(retry_runtime::idempotency::MemoryStore::new())).await;
            })*
        }

        #[cfg(feature = "redis")]
        mod on_redis {
            $(#[tokio::test]
            async fn $test() {
                let server = crate::redis::Server::start();
                crate::$module::$test(crate::support::Store::ours(server.store())).await;
            })*
        }
    };
}

on_both_stores! {
    table::a_completed_key_is_replayed_until_its_ttl_ends, paused = true;
    table::a_running_key_is_in_progress_or_waited_for, paused = true;
    table::another_fingerprint_is_key_reused, paused = true;
    table::an_error_releases_the_claim_and_a_recovered_value_is_not_stored, paused = true;
    table::an_error_in_doubt_blocks_the_key_until_it_is_settled, paused = true;
    table::the_outer_in_doubt_covers_a_timeout_and_a_failed_hook_frees_the_key, paused = true;
    table::a_holder_that_vanishes_keeps_its_claim_for_the_lease, paused = true;
    table::a_body_that_outlasts_its_lease_keeps_its_claim, paused = true;
    table::a_body_that_blocks_its_thread_for_three_leases_keeps_its_claim, paused = false;
    table::a_claim_is_renewed_while_its_future_is_not_polled, paused = false;
    table::a_call_that_has_lost_its_lease_is_not_recovered, paused = false;
    table::after_a_lost_lease_no_attempt_starts_and_a_success_is_saved, paused = false;
    table::a_store_that_cannot_answer_keeps_the_body_from_running, paused = false;
    table::a_store_that_fails_after_the_body_costs_the_caller_nothing, paused = false;
    table::a_result_that_cannot_be_stored_is_returned_once, paused = true;
    table::the_template_does_the_same, paused = true;
    doubt::an_attempt_that_is_cut_off_panics_or_is_dropped_leaves_its_key_in_doubt, paused = true;
    doubt::a_call_that_ends_between_attempts_frees_its_key_at_once, paused = true;
    doubt::a_lease_that_runs_out_is_a_doubt_until_its_holder_knows_better, paused = false;
    doubt::a_renewal_whose_reply_is_lost_costs_neither_the_lease_nor_the_save, paused = false;
    doubt::a_doubt_inside_is_the_callers_too_and_a_call_in_progress_is_not, paused = true;
    settling::a_listing_has_only_the_doubts_under_its_name, paused = true;
    settling::a_listed_key_settles_only_that_very_doubt, paused = true;
    settling::a_plain_key_corrects_a_settlement_and_nothing_that_a_call_has_written, paused = true;
    flush::it_waits_for_the_calls_that_hold_a_key_and_no_others, paused = true;
    flush::it_counts_the_calls_that_outlast_its_limit, paused = false;
    panics::a_listener_that_panics_loses_no_outcome, paused = true;
    panics::serde_code_that_panics_does_not_free_the_key, paused = true;
    races::sixty_four_threads_run_the_body_once, paused = false;
    races::sixty_four_tasks_run_the_body_once, paused = false;
    data::values_come_back_whole, paused = true;
    data::keys_stay_distinct_text, paused = true;
    data::limits_on_keys_and_results, paused = true;
    data::equal_fingerprints_compare_equal, paused = true;
}
