//! 200 requests as tokio tasks on two workers. One computes for long in `render`, and the database
//! keeps another waiting for 20 ms.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc, oneshot};

const REQUESTS: u64 = 200;
const LARGE_PAGE: u64 = 77;
const SLOW_QUERY: u64 = 123;

type Query = (u64, oneshot::Sender<u64>);

#[inline(never)]
#[unsafe(no_mangle)]
fn parse(id: u64) -> u64 {
    (0..20).fold(id, |hash, byte| black_box(hash.wrapping_mul(31) + byte))
}

#[inline(never)]
#[unsafe(no_mangle)]
fn render(id: u64) -> u64 {
    let rows = if id == LARGE_PAGE { 1_000_000 } else { 50 };
    (0..rows).fold(id, |page, row| black_box(page ^ row))
}

async fn query_db(database: &mpsc::Sender<Query>, id: u64) -> u64 {
    let (reply, answer) = oneshot::channel();
    database.send((id, reply)).await.unwrap();
    answer.await.unwrap() // the slow await
}

async fn handle_request(id: u64, database: mpsc::Sender<Query>, total: Arc<Mutex<u64>>) {
    let request = parse(id);
    let row = query_db(&database, id).await;
    let page = render(id);
    tokio::task::yield_now().await;
    *total.lock().await ^= request ^ row ^ page;
}

async fn serve_queries(mut queries: mpsc::Receiver<Query>) {
    while let Some((id, reply)) = queries.recv().await {
        if id == SLOW_QUERY {
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(20)).await;
                reply.send(id).unwrap();
            });
        } else {
            reply.send(id).unwrap();
        }
    }
}

fn main() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).enable_time().build().unwrap().block_on(async {
        let ((database, queries), total) = (mpsc::channel(16), Arc::new(Mutex::new(0)));
        tokio::spawn(serve_queries(queries));
        let spawn = |id| tokio::spawn(handle_request(id, database.clone(), total.clone()));
        for task in Vec::from_iter((0..REQUESTS).map(spawn)) {
            task.await.unwrap();
        }
    });
}
