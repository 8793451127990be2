//! Carries out any source's plan: several requests in flight, inside the budget, with retries.
//! Each reply commits on its own, so a kill loses only the pages in flight.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Sender};

use super::source::{Answer, Call, Hopeless, KeepAway, Source, Wanted};
use crate::archive::Archive;
use crate::backoff::Backoff;
use crate::http::{self, Reply};
use crate::market::{Dataset, Time, Uptime};

const IN_FLIGHT: usize = 4;
const ATTEMPTS: u32 = 4;
/// This many failures in a row mean that the source is down, not that a request is bad.
const FAILURES_IN_A_ROW: u32 = 8;
const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));
/// How often the observer is asked whether to go on.
const POLL: Duration = Duration::from_millis(500);
/// With this few of the address's requests left, the rest belong to the user's other programs.
const RESERVED_REQUESTS: u64 = 50;
const CLOCK_TOLERANCE: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Tally {
    pub requests: u64,
    pub expected_more: u64,
    pub rows: u64,
    /// How long the budget or a failure holds the next request back.
    pub waiting: Duration,
    /// Why something was left unfetched.
    pub error: Option<String>,
}

/// A source, with the type of its requests hidden.
pub trait AnySource: Send {
    fn dataset(&self) -> Dataset;
    fn sweep_every(&self) -> Duration;
    fn knows(&self, product: &str) -> bool;
    /// Each planned request in words, with the number that it is expected to lead to.
    fn preview(&mut self, archive: &Archive, wanted: &Wanted) -> Result<Vec<(String, u64)>>;
    /// Stops early when `go_on` says so.
    fn run(
        &mut self,
        archive: &Archive,
        wanted: &Wanted,
        go_on: &mut dyn FnMut(&Tally) -> bool,
    ) -> Result<Tally>;
}

impl<S: Source<Request: Send + 'static> + Send> AnySource for S {
    fn dataset(&self) -> Dataset {
        Source::dataset(self)
    }

    fn sweep_every(&self) -> Duration {
        Source::sweep_every(self)
    }

    fn knows(&self, product: &str) -> bool {
        Source::knows(self, product)
    }

    fn preview(&mut self, archive: &Archive, wanted: &Wanted) -> Result<Vec<(String, u64)>> {
        let plan = self.plan(archive, wanted, archive.true_now()?)?;
        Ok(plan
            .iter()
            .map(|request| (self.describe(request), self.expected_requests(request)))
            .collect())
    }

    fn run(
        &mut self,
        archive: &Archive,
        wanted: &Wanted,
        go_on: &mut dyn FnMut(&Tally) -> bool,
    ) -> Result<Tally> {
        let (answers, inbox) = crossbeam_channel::unbounded();
        let mut fetcher = Fetcher {
            source: self,
            archive,
            queue: VecDeque::new(),
            answers,
            inbox,
            in_flight: 0,
            failures: 0,
            not_before: Uptime::BOOT,
            tally: Tally::default(),
        };
        loop {
            let plan = fetcher.source.plan(archive, wanted, archive.true_now()?)?;
            fetcher.enqueue(plan);
            if !fetcher.drain(go_on)? || !fetcher.source.wants_another_plan() {
                return Ok(fetcher.tally);
            }
        }
    }
}

/// A request, and its failures so far.
type Attempt<R> = (R, Backoff);

struct Fetcher<'a, S: Source> {
    source: &'a mut S,
    archive: &'a Archive,
    queue: VecDeque<Attempt<S::Request>>,
    answers: Sender<(Attempt<S::Request>, Result<Answer>)>,
    inbox: Receiver<(Attempt<S::Request>, Result<Answer>)>,
    in_flight: usize,
    failures: u32,
    not_before: Uptime,
    tally: Tally,
}

impl<S: Source<Request: Send + 'static>> Fetcher<'_, S> {
    /// In front, so that an urgent hole is finished before the next is begun.
    fn enqueue(&mut self, requests: Vec<S::Request>) {
        for request in requests.into_iter().rev() {
            self.tally.expected_more += self.source.expected_requests(&request);
            self.queue.push_front((request, RETRY));
        }
    }

    /// Returns whether it got to the end.
    fn drain(&mut self, go_on: &mut dyn FnMut(&Tally) -> bool) -> Result<bool> {
        let mut is_stopping = false;
        while self.in_flight > 0 || !(self.queue.is_empty() || is_stopping) {
            is_stopping = is_stopping || self.failures >= FAILURES_IN_A_ROW || !go_on(&self.tally);
            if !is_stopping {
                self.launch()?;
            }
            let pause =
                if self.tally.waiting.is_zero() { POLL } else { self.tally.waiting.min(POLL) };
            if (self.in_flight > 0 || !is_stopping)
                && let Ok((attempt, answer)) = self.inbox.recv_timeout(pause)
            {
                self.in_flight -= 1;
                self.land(attempt, answer)?;
            }
        }
        Ok(!is_stopping)
    }

    fn launch(&mut self) -> Result<()> {
        // A source that is failing is probed with one request at a time.
        while self.in_flight < if self.failures > 0 { 1 } else { IN_FLIGHT }
            && !self.queue.is_empty()
        {
            self.tally.waiting = self.not_before.since(Uptime::now());
            if !self.tally.waiting.is_zero() {
                break;
            }
            let budget = self.source.budget();
            if let Some(wait) =
                self.archive.spend(&budget.name, budget.requests, budget.window, Time::now())?
            {
                self.not_before = Uptime::now() + wait;
                continue;
            }
            let attempt = self.queue.pop_front().expect("the queue is not empty");
            let call = self.source.call(&attempt.0)?;
            let (client, answers) = (self.source.client().clone(), self.answers.clone());
            let boot = Uptime::now().boot_if(self.archive.true_now()?);
            std::thread::Builder::new()
                .name("fetch".into())
                .spawn(move || answers.send((attempt, fetch(&client, &call, boot))).ok())?;
            self.in_flight += 1;
        }
        Ok(())
    }

    fn land(
        &mut self,
        (request, mut backoff): Attempt<S::Request>,
        answer: Result<Answer>,
    ) -> Result<()> {
        self.tally.requests += 1;
        if let Some(pause) = answer.as_ref().ok().and_then(|answer| asked_pause(&answer.reply)) {
            self.keep_away(pause)?;
        }
        let progress = answer.and_then(|answer| {
            self.archive.write(|transaction| self.source.absorb(transaction, &request, &answer))
        });
        let error = match progress {
            Ok(progress) => {
                self.tally.expected_more -= self.source.expected_requests(&request);
                (self.failures, self.tally.rows) = (0, self.tally.rows + progress.rows as u64);
                self.enqueue(progress.next);
                return Ok(());
            }
            Err(error) => error,
        };
        self.failures += 1;
        self.not_before = self.not_before.max(Uptime::now() + backoff.fail());
        if let Some(KeepAway { pause, .. }) = error.downcast_ref() {
            self.keep_away(*pause)?;
        }
        let gives_up = error.is::<Hopeless>() || backoff.failures() == ATTEMPTS;
        if gives_up || self.failures >= FAILURES_IN_A_ROW {
            self.tally.error = Some(format!("{}: {error:#}", self.source.describe(&request)));
        }
        if gives_up {
            self.tally.expected_more -= self.source.expected_requests(&request);
        } else {
            self.queue.push_front((request, backoff));
        }
        Ok(())
    }

    fn keep_away(&self, pause: Duration) -> Result<()> {
        self.archive.write(|transaction| {
            transaction.pause_budget(&self.source.budget().name, Time::now(), pause)
        })
    }
}

fn fetch(client: &http::Client, call: &Call, boot: Time) -> Result<Answer> {
    let headers: Vec<_> = call.headers.iter().map(|(name, value)| (&**name, &**value)).collect();
    let asked = Uptime::now();
    let reply = client.send(&call.url, &headers, call.body.as_deref().map(str::as_bytes));
    let reply = reply.map_err(|error| anyhow!("the server cannot be reached: {error}"))?;
    let (now, took) = (Uptime::now().after(boot), asked.elapsed());
    let is_off = |date: &Time| date.distance(now) > CLOCK_TOLERANCE + took;
    let as_of = http::date(&reply.headers).filter(is_off).unwrap_or(now);
    Ok(Answer { received: now.max(as_of), as_of, reply })
}

/// How long the reply's headers ask the client to stay away.
fn asked_pause(reply: &Reply) -> Option<Duration> {
    let period =
        reply.number("x-ratelimit-period").map(|secs| Duration::from_secs(secs.min(3600) + 1));
    let is_nearly_spent =
        reply.number("x-ratelimit-remaining").is_some_and(|left| left <= RESERVED_REQUESTS);
    let by_status = (reply.status == 429).then(|| period.unwrap_or(Duration::from_mins(1)));
    reply
        .retry_after()
        .filter(|_| !reply.is_success())
        .or(period.filter(|_| is_nearly_spent))
        .or(by_status)
}
