//! Hands a timeline to Perfetto in the browser, from a server that only this machine can reach.

mod http;
mod site;

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use site::Site;

pub struct Server {
    listener: TcpListener,
    pub port: u16,
    site: Site,
}

impl Server {
    /// Port 0 picks a free one. Without `ui_dir`, the page loads the UI from Perfetto's site.
    pub fn bind(
        port: u16,
        timeline: File,
        title: String,
        ui_dir: Option<PathBuf>,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|failure| io::Error::other(failure.to_string()))?;
        let site = Site { secret: crate::image::hex(&secret), timeline, title, ui_dir };
        Ok(Self { port: listener.local_addr()?.port(), listener, site })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.site.secret)
    }

    /// Serves until the process is ended.
    pub fn run(&self) {
        std::thread::scope(|scope| {
            for connection in self.listener.incoming().flatten() {
                // A browser that goes away, or a lack of threads, costs only that request.
                let serve = move || drop(http::serve(connection, |path| self.site.get(path)));
                drop(std::thread::Builder::new().spawn_scoped(scope, serve));
            }
        });
    }
}
