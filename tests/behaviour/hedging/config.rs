//! `hedge` and `guard_nested` in a config, and reloading them.

use retry_runtime::{Hedge, RetryConfig, RetryTemplate};

use super::{OK, Scripted};
use crate::support::{Flaky, instantly, ms};

fn config(text: &str) -> RetryConfig {
    toml::from_str(text).unwrap()
}

/// When the attempts of a slow call begin.
async fn starts(template: &RetryTemplate) -> Vec<u64> {
    let service = Scripted::new(vec![(1000, OK); 3]);
    template.execute_async(|| service.call()).await.unwrap();
    service.times().0
}

#[tokio::test(start_paused = true)]
async fn a_config_sets_changes_and_unsets_the_hedge() {
    assert_eq!(starts(&config("hedge = { after = '20ms', max = 3 }").build().unwrap()).await, [0, 20, 40]);
    assert_eq!(starts(&config("[HEDGE]\nAFTER = ' 20MS'\nextraLoad = '0.1'").build().unwrap()).await, [0, 20]);

    let builder = || RetryTemplate::builder().hedge(Hedge::new().after(ms(20)).max(3));
    assert_eq!(starts(&builder().overlay(&config("hedge.after = '5ms'")).build().unwrap()).await, [0, 5, 10]);
    assert_eq!(starts(&builder().overlay(&config("hedge = 'none'")).build().unwrap()).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_what_has_been_learned_and_can_switch_hedging_off() {
    let template = config("[hedge]").build().unwrap();
    for _ in 0..20 {
        let service = Scripted::new([(10, OK)]);
        template.execute_async(|| service.call()).await.unwrap();
    }
    template.reload(&config("hedge.max = 3")).unwrap();
    assert_eq!(starts(&template).await, [0, 10, 20]);
    for switch in ["hedge = 'none'", "max_attempts = 1"] {
        template.reload(&config(switch)).unwrap();
        assert_eq!(starts(&template).await, [0]);
    }

    let unhedged = RetryTemplate::default();
    assert!(unhedged.reload(&config("hedge.after = '5ms'")).unwrap_err().to_string().contains("cannot add `hedge`"));
    assert_eq!(starts(&unhedged).await, [0]);
}

#[test]
fn a_wrong_hedge_is_refused_by_name() {
    for (text, cause) in [
        ("hedge.max = 1", "`max` counts the first attempt too"),
        ("hedge.extra_load = 5", "write 0.05 for 5%"),
        ("hedge.delay = 5", "delay"),
        ("hedge = true", "a table for `hedge`"),
        ("guard_nested = 'sometimes'", "guard_nested"),
    ] {
        let error = toml::from_str::<RetryConfig>(text).unwrap_err();
        assert!(error.message().contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_reload_turns_the_guard_on_and_off() {
    let template = RetryTemplate::default();
    for (text, calls) in
        [("guard_nested = true", 3), ("", 9), ("GUARD-NESTED = 'yes'", 3), ("guard_nested = 'none'", 9)]
    {
        template.reload(&config(text)).unwrap();
        let service = Flaky::down();
        assert!(instantly(|| template.execute(|| template.execute(|| service.call()))).is_err());
        assert_eq!(service.calls(), calls, "{text}");
    }
}
