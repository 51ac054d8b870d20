//! 40 jobs on an executor of its own, one after another at the same address, and each poll on a new
//! thread. One waits 10 ms in `Store::flush`, and one is dropped halfway. All are marked, too.

use std::future::{Future, poll_fn};
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use ptrace_rs_markers::{Marked, instant};

const JOBS: u64 = 40;
const DROPPED: u64 = 11;
const SLOW: u64 = 29;

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
/// Large enough to be returned through memory, so that the future is the second argument.
type Receipt = [u64; 8];

struct Store;

fn pause() -> impl Future<Output = ()> {
    let mut polls = 0;
    poll_fn(move |_| {
        polls += 1;
        if polls > 1 { Poll::Ready(()) } else { Poll::Pending }
    })
}

/// As a library's timeout would, it has the async function that it wraps inlined.
struct Wrapper<F>(Pin<Box<F>>);

impl<F: Future> Future for Wrapper<F> {
    type Output = F::Output;

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        self.0.as_mut().poll(context)
    }
}

impl Store {
    async fn flush(&self, id: u64) -> Option<u64> {
        instant("flushing", id);
        pause().await; // the slow await
        black_box(Some(id))
    }

    async fn commit(&self, id: u64) -> Receipt {
        for _ in 0..2 {
            pause().await;
        }
        let flushed = Wrapper(Box::pin(self.flush(id))).await.map(|id| id.to_string().len());
        black_box([flushed.unwrap_or(0) as u64; 8])
    }
}

/// One store clears the flag that says whether `note` is still to be dropped, and sets the state.
async fn audit(job: &mut Boxed<'_, Receipt>) -> u64 {
    let note = black_box(String::new());
    let receipt = job.await;
    black_box(note).len() as u64 + receipt[0]
}

/// So thin that its new state is computed without a branch.
async fn relay(job: &mut Boxed<'_, u64>) {
    poll_fn(|context| job.as_mut().poll(context)).await;
}

fn main() {
    for id in 0..JOBS {
        let mut job: Boxed<_> = black_box(Box::pin(Store.commit(id)));
        let mut job: Boxed<_> = black_box(Box::pin(audit(&mut job)));
        let job: Boxed<_> = Box::pin(relay(&mut job));
        let mut job = Marked::new("job", id, black_box(job));
        for polls in 1.. {
            let poll = || Pin::new(&mut job).poll(&mut Context::from_waker(Waker::noop()));
            let outcome = thread::scope(|scope| scope.spawn(poll).join().unwrap());
            match (id, polls) {
                (DROPPED, 2) => break,
                (SLOW, 3) => thread::sleep(Duration::from_millis(10)),
                _ if outcome.is_ready() => break,
                _ => {}
            }
        }
    }
}
