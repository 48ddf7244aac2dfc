#![allow(unused)]
use futures_util::{Stream, stream};
use retry_runtime::retryable;
use std::io;

fn open() -> stream::Empty<io::Result<u64>> {
    stream::empty()
}

#[retryable]
fn no_resume() -> impl Stream<Item = io::Result<u64>> {
    open()
}

#[retryable(resume = |_| ())]
async fn no_stream() -> io::Result<stream::Empty<io::Result<u64>>> {
    Ok(open())
}

#[retryable(resume = |_| ())]
fn cannot_wait() -> io::Result<impl Stream<Item = io::Result<u64>>> {
    Ok(open())
}

#[retryable(resume = |id| after = *id)]
fn not_mut(after: u64) -> impl Stream<Item = io::Result<u64>> {
    open()
}

#[retryable(resume = |id| *after = *id)]
fn not_owned(after: &mut u64) -> impl Stream<Item = io::Result<u64>> {
    open()
}

#[retryable(resume = move |id| after = *id)]
fn moved(mut after: u64) -> impl Stream<Item = io::Result<u64>> {
    open()
}

#[retryable(resume = |_| ())]
fn moved_by_the_body(mut after: u64) -> impl Stream<Item = io::Result<u64>> {
    async_stream::try_stream! {
        after += 1;
        yield after;
    }
}

#[retryable(resume = |id| after = *id)]
fn read_too_early(mut after: u64) -> impl Future<Output = io::Result<impl Stream<Item = io::Result<u64>>>> {
    let url = format!("/events/{}", after);
    async move { Ok(open()) }
}

struct Feed {
    after: u64,
}

impl Feed {
    #[retryable(resume = |id| self.after = *id)]
    fn in_self(&mut self) -> impl Stream<Item = io::Result<u64>> {
        open()
    }
}

#[retryable(resume = |_| (), hedge(), until = |_| true, recover = open)]
fn refused() -> impl Stream<Item = io::Result<u64>> {
    open()
}

#[retryable(resume = |_| (), idempotent(key = 1), repeatable = true, stateful(key = 1))]
fn keyed() -> impl Stream<Item = io::Result<u64>> {
    open()
}

#[retryable(reconnect = true)]
fn nothing_to_reconnect() -> io::Result<()> {
    Ok(())
}

#[retryable(resume = |id| after = *id)]
fn never_read(mut after: u64) -> impl Stream<Item = io::Result<u64>> {
    open()
}

#[retryable(resume = |id| after.clone_from(id))]
fn borrowed_cursor(after: &str) -> impl Stream<Item = io::Result<String>> {
    open_from(after)
}

#[retryable(resume = |id| after = *id, before_retry = |_| from = after, reconnect = true)]
fn only_the_hook_reads_it(mut after: u64, mut from: u64) -> impl Stream<Item = io::Result<u64>> {
    open_from(from)
}

#[retryable(resume = |_| ())]
fn moved_by_a_method(mut pages: Pages) -> impl Stream<Item = io::Result<u64>> {
    async_stream::try_stream! {
        while let Some(page) = pages.next().await? {
            yield page;
        }
    }
}

#[retryable(resume = |_| ())]
fn moved_by_a_closure(mut request: Request) -> impl Stream<Item = io::Result<u64>> {
    futures_util::StreamExt::inspect(open(), move |_| request.after += 1)
}

#[retryable(resume = |_| ())]
fn moved_after_a_pattern(mut pages: Pages) -> impl Stream<Item = io::Result<u64>> {
    async_stream::try_stream! {
        while let Next::Page { id } | Next::Last { id } = pages.next() {
            yield id;
        }
    }
}

fn main() {}
