//! As much HTTP as a browser needs to fetch files: one GET per connection.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

const MAX_REQUEST: usize = 32 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Resource<'a> {
    pub media_type: &'static str,
    pub body: Box<dyn Read + 'a>,
}

/// A page from elsewhere can make its own name point to 127.0.0.1, but cannot choose this header.
fn is_for_loopback(request: &httparse::Request) -> bool {
    let host = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("host"));
    let host = String::from_utf8_lossy(host.map_or(&[], |header| header.value));
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(&*host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost" | "[::1]")
}

pub fn serve<'a>(
    mut connection: TcpStream,
    get: impl Fn(&str) -> Option<Resource<'a>>,
) -> io::Result<()> {
    connection.set_read_timeout(Some(PATIENCE))?;
    connection.set_write_timeout(Some(PATIENCE))?;
    let (mut bytes, mut length) = (vec![0; MAX_REQUEST], 0);
    loop {
        let added = connection.read(&mut bytes[length..])?;
        length += added;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        let answer = match (request.parse(&bytes[..length]), request.method) {
            (Ok(httparse::Status::Partial), _) if added > 0 => continue,
            (Ok(httparse::Status::Partial) | Err(_), _) => Err("400 Bad Request"),
            _ if !is_for_loopback(&request) => Err("403 Forbidden"),
            (_, Some("GET" | "HEAD")) => request
                .path
                .and_then(|target| get(target.split('?').next()?))
                .ok_or("404 Not Found"),
            _ => Err("405 Method Not Allowed"),
        };
        let refusal = |status: &'static str| {
            (status, Resource { media_type: "text/plain", body: Box::new(status.as_bytes()) })
        };
        let (status, mut resource) = answer.map_or_else(refusal, |resource| ("200 OK", resource));
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {}\r\nCache-Control: no-store\r\nReferrer-Policy: no-referrer\r\n\
             X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
            resource.media_type
        );
        connection.write_all(head.as_bytes())?;
        if request.method != Some("HEAD") {
            io::copy(
                &mut io::BufReader::with_capacity(1 << 20, &mut resource.body),
                &mut connection,
            )?;
        }
        return Ok(());
    }
}
