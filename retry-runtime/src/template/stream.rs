//! A stream through a template.

use std::{
    any::type_name,
    fmt::Debug,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::Stream;

use super::{attempts, handle::RetryTemplate, hooks::CallHooks};
use crate::{
    call::{Call, Options, poll_items},
    matching::Covers,
    stream::{Outlet, Resumed, resumed},
};

impl<Kind> RetryTemplate<Kind> {
    /// Retries a whole stream, as the attribute's `resume` does. `open` is given the cursor, which `resume` moves at each item.
    ///
    /// ```
    /// use futures_util::{TryStreamExt, stream};
    ///
    /// // Each connection breaks after one event.
    /// let open = async |after: u32| Ok(stream::iter(if after < 3 { vec![Ok(after + 1), Err("cut")] } else { vec![] }));
    /// let events = retry_runtime::RetryTemplate::default().stream(0, open, |after, event| *after = *event);
    /// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
    /// assert_eq!(events.try_collect().await, Ok(vec![1, 2, 3]));
    /// # });
    /// ```
    pub fn stream<Cursor, T, E, Items, Opening, Open, Resume>(
        &self,
        mut cursor: Cursor,
        mut open: Open,
        mut resume: Resume,
    ) -> Resumed<T, E, impl Future<Output = Result<(), E>> + use<Kind, Cursor, T, E, Items, Opening, Open, Resume>>
    where
        Cursor: Clone,
        Open: FnMut(Cursor) -> Opening,
        Opening: Future<Output = Result<Items, E>>,
        Items: Stream<Item = Result<T, E>>,
        Resume: FnMut(&mut Cursor, &T),
        E: Debug,
        Kind: Covers<E>,
    {
        let live = Arc::clone(&self.live);
        resumed(|outlet: Outlet<Result<T, E>>| async move {
            let template = live.current();
            let listeners = template.listeners(&[]);
            let options = Options {
                caller: type_name::<Open>,
                shows_context: true,
                is_stream: true,
                ..template.options(&listeners)
            };
            let mut call = Call::new(&options);
            let mut hooks = CallHooks::default();
            let reconnects = outlet.handover().reconnects;
            if reconnects.is_some() {
                hooks.until = Some(Box::new(|()| false));
            }
            let (mut running, mut opening, mut items) = (None, pin!(None), pin!(None));
            let next = attempts::polled_by(|call: &mut Call<'_>, cx: &mut Context<'_>| {
                if running.is_none() {
                    opening.set(Some(running.insert(call.begin()?).run(|| open(cursor.clone()))));
                }
                let Some(attempt) = &mut running else { return Poll::Pending };
                let mut opened = Ok(Ok(()));
                if opening.is_some() {
                    let outcome = ready!(attempt.poll_with_deadline(opening.as_mut(), cx));
                    opened = outcome.map(|outcome| outcome.map(|stream| items.set(Some(stream))));
                    if items.is_some() {
                        call.note_opened(attempt);
                    }
                }
                let outcome = match opened {
                    Ok(Ok(())) => {
                        ready!(poll_items(call, attempt, &outlet, items.as_mut(), |item| resume(&mut cursor, item), cx))
                    }
                    failed => failed,
                };
                running.take().map_or(Poll::Pending, |attempt| Poll::Ready(Ok((attempt, outcome))))
            });
            let result = attempts::run(&mut call, &template, &mut hooks, next).await;
            let result =
                call.not_ready().zip(reconnects).map_or(result, |(error, last_item)| last_item(error).map(drop));
            template.give_up(&mut call, result)
        })
    }
}
