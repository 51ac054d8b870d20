//! As much HTTP as the page needs: one GET per connection.

use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use crate::error::Error;

const MAX_REQUEST: usize = 256 << 10;
const TIME_TO_ASK: Duration = Duration::from_secs(10);
const TIME_TO_READ: Duration = Duration::from_secs(30);

pub struct Request<'a> {
    pub path: &'a str,
    pub query: &'a str,
    /// It does not block while the answer is worked out.
    connection: &'a TcpStream,
}

impl Request<'_> {
    /// False once the client has closed the connection.
    pub fn is_wanted(&self) -> bool {
        loop {
            match Read::read(&mut &*self.connection, &mut [0; 1024]) {
                Ok(0) => return false,
                Ok(_) => return true,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return cause.kind() == ErrorKind::WouldBlock,
            }
        }
    }
}

pub struct Resource<'a> {
    pub media_type: &'static str,
    /// The values must be printable ASCII.
    pub headers: Vec<(&'static str, String)>,
    pub may_be_cached: bool,
    pub body: Box<dyn Read + 'a>,
}

impl<'a> Resource<'a> {
    pub fn new(media_type: &'static str, body: impl Read + 'a) -> Self {
        Self { media_type, headers: Vec::new(), may_be_cached: false, body: Box::new(body) }
    }

    pub fn json(value: &serde_json::Value) -> Self {
        Self::new("application/json", Cursor::new(value.to_string()))
    }

    pub fn with_header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// A status line, and why, in words for the user.
pub struct Refusal(pub &'static str, pub String);

pub type Answer<'a> = Result<Resource<'a>, Refusal>;

impl Refusal {
    pub fn bad_request(reason: impl Into<String>) -> Self {
        Self("400 Bad Request", reason.into())
    }

    pub fn not_found(reason: impl Into<String>) -> Self {
        Self("404 Not Found", reason.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Selection(_) | Error::Format { .. } => "422 Unprocessable Content",
            _ => "500 Internal Server Error",
        };
        Self(status, error.to_string())
    }
}

/// A page from elsewhere can make its own name point to 127.0.0.1, but cannot choose these headers.
fn check_sender(request: &httparse::Request) -> Result<(), Refusal> {
    let values = |name: &'static str| {
        let named =
            request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| String::from_utf8_lossy(header.value).to_ascii_lowercase())
    };
    let host = Vec::from_iter(values("host")).join(",");
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(&*host, |(name, _)| name);
    let reason = if !matches!(name, "127.0.0.1" | "localhost" | "[::1]") {
        "this server answers only to the names 127.0.0.1 and localhost"
    } else if values("origin").any(|origin| origin.strip_prefix("http://") != Some(&host)) {
        "this server answers only its own page"
    } else {
        return Ok(());
    };
    Err(Refusal("403 Forbidden", reason.into()))
}

pub fn serve<'a>(
    mut connection: &TcpStream,
    get: impl Fn(&Request) -> Answer<'a>,
) -> io::Result<()> {
    let (mut bytes, mut length) = (vec![0; MAX_REQUEST], 0);
    let deadline = Instant::now() + TIME_TO_ASK;
    loop {
        // A timeout of zero is an error, which ends the connection.
        connection.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let added = connection.read(&mut bytes[length..])?;
        length += added;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        let answer = match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Partial) if added > 0 => continue,
            Ok(httparse::Status::Partial) => {
                Err(Refusal::bad_request("the request is cut short, or too long"))
            }
            Err(cause) => Err(Refusal::bad_request(format!("the request is not HTTP: {cause}"))),
            Ok(_) if !matches!(request.method, Some("GET" | "HEAD")) => {
                Err(Refusal("405 Method Not Allowed", "this server answers only GET".into()))
            }
            Ok(_) => {
                let target = request.path.unwrap_or_default();
                let (path, query) = target.split_once('?').unwrap_or((target, ""));
                connection.set_nonblocking(true)?;
                check_sender(&request).and_then(|()| get(&Request { path, query, connection }))
            }
        };
        return respond(connection, answer, request.method != Some("HEAD"));
    }
}

fn respond(mut connection: &TcpStream, answer: Answer, has_body: bool) -> io::Result<()> {
    let refusal = |Refusal(status, reason)| {
        (status, Resource::new("text/plain; charset=utf-8", Cursor::new(reason + "\n")))
    };
    let (status, resource) = answer.map_or_else(refusal, |resource| ("200 OK", resource));
    let caching = if resource.may_be_cached { "private, max-age=3600" } else { "no-store" };
    let own = resource.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {}\r\nCache-Control: {caching}\r\nReferrer-Policy: no-referrer\r\n\
         X-Content-Type-Options: nosniff\r\nConnection: close\r\n{}\r\n",
        resource.media_type,
        String::from_iter(own),
    );
    connection.set_nonblocking(false)?;
    connection.set_nodelay(true)?;
    connection.set_write_timeout(Some(TIME_TO_READ))?;
    connection.write_all(head.as_bytes())?;
    if has_body {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, resource.body), &mut connection)?;
    }
    connection.shutdown(Shutdown::Write)
}
