//! A field that the body moves out of an argument is cloned, and the rest of the argument is shared.

use std::{cell::Cell, rc::Rc};

use retry_runtime::{recover, retryable};

use super::flaky;
use crate::support::{Fault, Flaky, instantly, sent};

/// Not `Clone`.
#[derive(Default)]
struct Unique(u32);

#[derive(Default)]
struct Publish {
    message: String,
    tags: Vec<String>,
    sender: Option<String>,
    pair: (String, Unique),
}

#[derive(Clone, Default)]
struct Reply {
    text: String,
    code: u32,
}

fn publish() -> Publish {
    Publish { message: "m".into(), tags: vec!["t".into()], sender: Some("s".into()), pair: ("p".into(), Unique(1)) }
}

impl Publish {
    #[retryable]
    async fn send(self, service: &Flaky) -> Result<String, Fault> {
        let mut sent = Vec::new();
        sent.push(self.message);
        for tag in self.tags {
            sent.push(tag);
        }
        sent.extend([self.sender.unwrap_or_default(), self.pair.0]);
        Ok(format!("{} {} {}", sent.concat(), self.pair.1.0, service.call_async().await?))
    }

    #[retryable]
    fn boxed(self: Box<Self>, service: &Flaky) -> Result<String, Fault> {
        service.call()?;
        Ok(self.message)
    }
}

#[test]
fn a_field_of_self() {
    assert_eq!(sent(publish().send(&flaky())).unwrap(), "mtsp 1 3");
    assert_eq!(instantly(|| Box::new(publish()).boxed(&flaky())).unwrap(), "m");
}

#[test]
fn a_field_that_a_pattern_a_literal_or_a_macro_takes() {
    #[retryable]
    fn unpack(service: &Flaky, command: Publish, extra: (Reply, Unique)) -> Result<String, Fault> {
        let Some(sender) = command.sender else { return Err(Fault::Denied) };
        let reply = Reply { code: 9, text: extra.0.text };
        let mut texts = vec![command.message, sender, reply.text];
        texts.push(format!("{}{:?}", reply.code, command.tags.into_iter().next()));
        service.call().map(|_| texts.concat())
    }
    let extra = (Reply { text: "r".into(), code: 0 }, Unique(0));
    assert_eq!(instantly(|| unpack(&flaky(), publish(), extra)).unwrap(), "msr9Some(\"t\")");
}

#[test]
fn a_kept_argument_and_a_recovery_still_have_the_field() {
    #[retryable(keep = [command], recover = park)]
    fn send(mut command: Publish) -> Result<String, String> {
        command.pair.1.0 += 1;
        command.message.push('!');
        Err(command.message)
    }
    #[recover]
    fn park(error: String, command: Publish) -> String {
        format!("{error} {} {}", command.message, command.pair.1.0)
    }
    assert_eq!(instantly(|| send(publish())).unwrap(), "m!!! m!!! 4");
}

#[test]
fn a_copy_field_is_only_copied_even_from_a_packed_struct() {
    #[derive(Copy)]
    struct Id(u32);
    #[allow(clippy::expl_impl_clone_on_copy, clippy::non_canonical_clone_impl, reason = "a clone must show")]
    impl Clone for Id {
        fn clone(&self) -> Self {
            panic!("cloned")
        }
    }
    #[repr(C, packed)]
    struct Header {
        flag: u8,
        id: Id,
        limit: Option<u32>,
    }
    #[retryable]
    fn read(service: &Flaky, header: Header) -> Result<u32, Fault> {
        let id = header.id;
        let Some(limit) = header.limit else { return Err(Fault::Denied) };
        Ok(id.0 + limit + header.limit.unwrap_or(0) + u32::from(header.flag) + service.call()?)
    }
    assert_eq!(instantly(|| read(&flaky(), Header { flag: 10, id: Id(100), limit: Some(1000) })), Ok(2113));
}

#[test]
fn a_field_that_is_not_moved_need_not_be_clone() {
    enum Mode {
        Slow(u32),
    }
    struct Pager(Cell<u32>);
    impl Pager {
        fn order(&self) -> &Cell<u32> {
            &self.0
        }
    }
    struct Job<'a> {
        mode: Mode,
        pager: Pager,
        log: &'a mut Vec<u32>,
        totals: &'a mut (u32, u32),
        shared: Rc<Cell<u32>>,
    }
    #[retryable]
    fn run(service: &Flaky, job: Job<'_>) -> Result<u32, Fault> {
        let Mode::Slow(by) = job.mode;
        let turns = job.pager.order();
        turns.set(turns.get() + by);
        Vec::push(job.log, turns.get());
        job.totals.0 += 1;
        (job.totals.1, _) = (job.totals.0, 0);
        let (first, _) = job.totals;
        *first += 10;
        assert_eq!(Rc::strong_count(&job.shared), 1);
        service.call()
    }
    let (mut log, mut totals) = (Vec::new(), (0, 0));
    let job = Job {
        mode: Mode::Slow(2),
        pager: Pager(Cell::new(0)),
        log: &mut log,
        totals: &mut totals,
        shared: Rc::default(),
    };
    assert_eq!((instantly(|| run(&flaky(), job)), log, totals), (Ok(3), vec![2, 4, 6], (33, 23)));
}

#[test]
fn a_returned_future_holds_only_the_fields_that_it_names() {
    #[retryable]
    fn read(service: &Flaky, parts: (String, String, Rc<u32>)) -> impl Future<Output = Result<String, Fault>> + Send {
        drop(parts.0);
        async move { service.call().map(|_| parts.1) }
    }
    assert_eq!(sent(read(&flaky(), ("a".into(), "b".into(), Rc::new(0)))).unwrap(), "b");
}

#[test]
fn a_message_that_quotes_a_field_shows_it_as_written() {
    #[retryable]
    fn check(reply: Reply) -> anyhow::Result<String> {
        anyhow::ensure!(reply.code.is_power_of_two() && u32::is_power_of_two(reply.code));
        Ok(reply.text)
    }
    let message = instantly(|| check(Reply::default())).unwrap_err().to_string();
    assert_eq!(message, "Condition failed: `reply.code.is_power_of_two() && u32::is_power_of_two(reply.code)`");
}

#[test]
fn a_local_that_shadows_the_argument_is_left_alone() {
    #[retryable]
    fn shadow(service: &Flaky, command: Publish) -> Result<u32, Fault> {
        let command = (Unique(command.pair.1.0), command.message);
        let moved = command.0;
        Ok(moved.0 + service.call()?)
    }
    assert_eq!(instantly(|| shadow(&flaky(), publish())), Ok(4));
}

#[test]
fn a_method_that_is_only_named_like_one_of_options_gets_the_field_itself() {
    #[derive(Clone, Copy)]
    struct Bits(u8);
    impl Bits {
        fn or_with(&mut self, bits: u8) {
            self.0 |= bits;
        }

        fn map(&mut self, change: fn(u8) -> u8) {
            self.0 = change(self.0);
        }

        fn origin(&self) -> &u8 {
            &self.0
        }
    }
    #[retryable(keep = [own])]
    fn set(mut own: (Bits, Unique), lent: (&mut (Bits,), Bits)) -> Result<[u8; 3], ()> {
        own.0.or_with(4);
        own.0.map(|bits| bits + 1);
        lent.0.0.map(|bits| bits + 2);
        let origin = lent.1.origin();
        Ok([own.0.0, lent.0.0.0, *origin])
    }
    assert_eq!(set((Bits(0), Unique(0)), (&mut (Bits(0),), Bits(7))), Ok([5, 2, 7]));
}

#[test]
#[allow(clippy::needless_pass_by_value, reason = "the body only borrows, which is the point")]
fn a_pattern_that_binds_only_copies_clones_nothing() {
    struct Connection {
        id: u32,
    }
    impl Clone for Connection {
        fn clone(&self) -> Self {
            panic!("cloned")
        }
    }
    #[retryable]
    fn read(pair: (Connection, Option<Connection>)) -> Result<u32, ()> {
        let Connection { id } = pair.0;
        let Some(Connection { id: other }) = pair.1 else { return Err(()) };
        let third = Connection { ..pair.0 };
        Ok(id + other + third.id)
    }
    assert_eq!(read((Connection { id: 1 }, Some(Connection { id: 10 }))), Ok(12));
}

#[test]
#[allow(
    clippy::into_iter_on_ref,
    clippy::needless_pass_by_value,
    clippy::ptr_arg,
    reason = "each way to borrow is the point"
)]
fn a_field_that_is_only_borrowed_stays_so() {
    fn put(buffer: &mut Vec<usize>, value: usize) {
        buffer.push(value);
    }
    fn length(buffer: &Vec<usize>) -> usize {
        buffer.len()
    }
    #[retryable]
    fn run(own: (&mut Vec<usize>, Rc<[Unique]>), shared: Rc<(&mut Vec<usize>,)>) -> Result<usize, ()> {
        put(own.0, own.0.len());
        let items = own.1.into_iter();
        Ok(items.count() + length(shared.0))
    }
    let mut buffer = vec![7];
    assert_eq!(run((&mut buffer, Rc::new([Unique(0)])), Rc::new((&mut vec![0; 10],))), Ok(11));
    assert_eq!(buffer, [7, 1]);
}

#[test]
fn a_users_attributes_macros_and_blanket_traits_are_not_disturbed() {
    #[allow(dead_code, reason = "it is there to be found by mistake")]
    trait Everywhere: Sized {
        fn value(self) {}
        fn receiver(self) {}
    }
    impl<T> Everywhere for T {}
    macro_rules! info {
        ($value:expr) => {
            format!("{} = {}", stringify!($value), $value)
        };
    }
    #[retryable]
    fn show(reply: Reply, command: Publish) -> Result<String, ()> {
        let codes = [
            #[cfg(test)]
            reply.code,
            #[cfg(not(test))]
            reply.absent,
        ];
        Ok([info!(reply.code + 1), format!("{codes:?}"), reply.text, command.sender.unwrap()].concat())
    }
    assert_eq!(show(Reply::default(), publish()).unwrap(), "reply.code + 1 = 1[0]s");
}
