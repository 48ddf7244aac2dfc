//! Each thread's reports, and the inboxes through which other threads add to them.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    mem,
    sync::{Arc, Mutex, Weak},
};

use super::Unknown;
use crate::sync::lock;

const KINDS: [Unknown; 3] = [Unknown::Refused, Unknown::InProgress, Unknown::InDoubt];

thread_local! {
    /// The mark of this thread's latest report or inbox.
    static LATEST: Cell<Mark> = const { Cell::new(Mark(0)) };
    static CURRENT: RefCell<Reports> = const { RefCell::new(Reports::NONE) };
}

/// A moment on one thread. It changes only when something is reported there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u64);

impl Mark {
    #[inline]
    pub(crate) fn now() -> Self {
        LATEST.get()
    }

    fn next() -> Self {
        LATEST.set(Self(Self::now().0 + 1));
        Self::now()
    }
}

/// When each kind of outcome was last reported, and the inboxes that may yet get more.
#[derive(Debug, Default)]
pub(crate) struct Reports {
    latest: [Option<Mark>; KINDS.len()],
    /// The oldest comes first.
    inboxes: Vec<(Mark, Arc<Mailbox>)>,
    /// In a thread's own: the inboxes of the scopes that it is in. Each gets a report at once, since its reader does not wait.
    scopes: Vec<Inbox>,
    /// In an inbox: how many calls that could end in doubt are under way in its scope.
    under_way: usize,
}

#[derive(Debug)]
struct Mailbox {
    reports: Mutex<Reports>,
    senders: Weak<()>,
}

/// Where code that runs elsewhere reports to the attempts that were running when this was opened.
#[derive(Clone, Debug)]
pub(crate) struct Inbox {
    mailbox: Arc<Mailbox>,
    _sender: Arc<()>,
}

impl Inbox {
    pub(crate) fn open() -> Self {
        let sender = Arc::new(());
        let mailbox = Arc::new(Mailbox { reports: Mutex::default(), senders: Arc::downgrade(&sender) });
        let mark = Mark::next();
        tell_thread_and_scopes(|reports| reports.add_inbox(mark, Arc::clone(&mailbox)));
        Self { mailbox, _sender: sender }
    }

    /// Until [`Self::end_work`], its attempts are in doubt if they fail.
    pub(super) fn begin_work(&self) {
        lock(&self.mailbox.reports).under_way += 1;
    }

    pub(super) fn end_work(&self) {
        lock(&self.mailbox.reports).under_way -= 1;
    }

    /// Until [`Self::leave`], it gets what is reported on this thread.
    pub(crate) fn enter(&self) {
        with_current(|current| current.scopes.push(self.clone()));
    }

    #[allow(clippy::unused_self, reason = "it is the other half of `enter`")]
    pub(crate) fn leave(&self) {
        with_current(|current| drop(current.scopes.pop()));
    }
}

/// A call that could end in doubt. An attempt on another thread or task cannot drop it, and so must take it for a doubt while it lasts.
pub(crate) struct UnderWay(Box<[Inbox]>);

impl UnderWay {
    pub(crate) fn begin() -> Self {
        let mut scopes = Box::default();
        with_current(|current| scopes = Box::<[Inbox]>::from(&*current.scopes));
        scopes.iter().for_each(Inbox::begin_work);
        Self(scopes)
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.iter().for_each(Inbox::end_work);
    }
}

impl Reports {
    const NONE: Self = Self { latest: [None; KINDS.len()], inboxes: Vec::new(), scopes: Vec::new(), under_way: 0 };

    /// Takes in all that this thread has had since the mark.
    pub(crate) fn collect(&mut self, since: Mark) {
        with_current(|current| {
            for (own, reported) in self.latest.iter_mut().zip(current.latest) {
                *own = own.or(reported.filter(|mark| *mark > since));
            }
            let first = current.inboxes.partition_point(|(mark, _)| *mark <= since);
            current.inboxes[first..].iter().for_each(|(mark, mailbox)| self.add_inbox(*mark, Arc::clone(mailbox)));
        });
    }

    pub(crate) fn gravest(&self) -> Option<Unknown> {
        let (mut gravest, mut unread) = (self.own_gravest(), self.inboxes.clone());
        while let Some((_, mailbox)) = unread.pop() {
            let reports = lock(&mailbox.reports);
            gravest = gravest.max(reports.own_gravest());
            unread.extend_from_slice(&reports.inboxes);
        }
        gravest
    }

    /// Makes these the thread's reports, or gives it its earlier ones back. What is reported in between goes no further.
    pub(crate) fn swap_with_current(&mut self) {
        with_current(|current| mem::swap(self, current));
    }

    fn own_gravest(&self) -> Option<Unknown> {
        let reported = KINDS.into_iter().rfind(|kind| self.latest[*kind as usize].is_some());
        reported.max((self.under_way > 0).then_some(Unknown::InDoubt))
    }

    fn note(&mut self, unknown: Unknown, mark: Mark) {
        let latest = &mut self.latest[unknown as usize];
        *latest = Some(mark).max(*latest);
    }

    fn add_inbox(&mut self, mark: Mark, mailbox: Arc<Mailbox>) {
        if self.inboxes.len() == self.inboxes.capacity() {
            self.close_finished_inboxes();
            self.inboxes.reserve(self.inboxes.len());
        }
        self.inboxes.push((mark, mailbox));
    }

    /// Puts what an inbox holds in its place once nobody can add to it, so that a thread keeps only those in use.
    fn close_finished_inboxes(&mut self) {
        let (mut unread, mut seen) = (mem::take(&mut self.inboxes), HashMap::new());
        while let Some((mark, mailbox)) = unread.pop() {
            // Each task of a chain leads to the same inboxes, and their newest mark, which comes first, stands for all.
            if seen.insert(Arc::as_ptr(&mailbox), Arc::clone(&mailbox)).is_some() {
                continue;
            }
            if mailbox.senders.strong_count() > 0 {
                self.inboxes.push((mark, mailbox));
                continue;
            }
            let reports = lock(&mailbox.reports);
            reports.own_gravest().inspect(|unknown| self.note(*unknown, mark));
            unread.extend(reports.inboxes.iter().map(|(_, inner)| (mark, Arc::clone(inner))));
        }
        self.inboxes.reverse();
    }
}

/// Tasks that each spawn the next make a chain of any length, which must not be dropped by recursion.
impl Drop for Reports {
    fn drop(&mut self) {
        while let Some((_, mailbox)) = self.inboxes.pop() {
            if let Some(last) = Arc::into_inner(mailbox) {
                self.inboxes.append(&mut lock(&last.reports).inboxes);
            }
        }
    }
}

/// Tells the attempts that are running on this thread that a call inside them has ended so.
pub(crate) fn report(unknown: Unknown) {
    let mark = Mark::next();
    tell_thread_and_scopes(|reports| reports.note(unknown, mark));
}

fn tell_thread_and_scopes(tell: impl Fn(&mut Reports)) {
    with_current(|current| {
        tell(current);
        current.scopes.iter().for_each(|inbox| tell(&mut lock(&inbox.mailbox.reports)));
    });
}

fn with_current(change: impl FnOnce(&mut Reports)) {
    let _thread_is_ending = CURRENT.try_with(|current| change(&mut current.borrow_mut()));
}
