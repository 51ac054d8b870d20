//! Accepts connections on loopback, a bounded number at a time.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::http;
use super::site::{Content, Site};
use super::ui::Ui;

/// A browser makes six at a time. Further ones wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 64;

pub struct Server {
    listener: TcpListener,
    pub port: u16,
    site: Site,
}

impl Server {
    /// Port 0 picks a free one.
    pub fn bind(port: u16, content: Content, title: String, ui: Ui) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|failure| io::Error::other(failure.to_string()))?;
        let site = Site { secret: crate::image::hex(&secret), content, title, ui };
        Ok(Self { port: listener.local_addr()?.port(), listener, site })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.site.secret)
    }

    /// Serves in the background, until the process is ended.
    pub fn start(self) -> io::Result<JoinHandle<()>> {
        thread::Builder::new().spawn(move || self.run())
    }

    fn run(self) {
        // Each connection holds the site, so its count is theirs too.
        let site = Arc::new(self.site);
        let pause = || thread::sleep(Duration::from_millis(10));
        loop {
            let accepted =
                (Arc::strong_count(&site) <= MAX_CONNECTIONS).then(|| self.listener.accept());
            let Some(Ok((connection, _))) = accepted else {
                pause();
                continue;
            };
            // A browser that goes away, or a lack of threads, costs only that request.
            let site = site.clone();
            let serve = move || drop(http::serve(&connection, |request| site.get(request)));
            drop(thread::Builder::new().spawn(serve));
        }
    }
}
