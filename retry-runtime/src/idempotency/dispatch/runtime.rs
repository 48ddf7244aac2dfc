//! The caller's tokio runtime, which a store's driver may look for on whichever thread it runs.

#[derive(Clone)]
pub(super) struct CallerRuntime(#[cfg(feature = "tokio")] Option<tokio::runtime::Handle>);

impl CallerRuntime {
    pub(super) fn current() -> Self {
        Self(
            #[cfg(feature = "tokio")]
            tokio::runtime::Handle::try_current().ok(),
        )
    }

    pub(super) fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        #[cfg(feature = "tokio")]
        let _entered = self.0.as_ref().map(tokio::runtime::Handle::enter);
        work()
    }
}
