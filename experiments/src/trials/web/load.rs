//! The load generator: one thread that plays every client.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::ErrorKind::{self, NotConnected, WouldBlock};
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use inorder_server::WORK_ROUTE;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;
use slab::Slab;

use super::files::FileSet;
use super::statistics::{Class, Ending, Statistics};

/// Open-loop requests under way at most. Further arrivals are dropped, and counted.
pub const MOST_ARRIVALS: usize = 8192;
/// A client whose request failed waits this long, so that it doesn't spin.
const AFTER_AN_ERROR: Duration = Duration::from_millis(10);
/// The poller's timeouts are whole milliseconds, rounded up.
const TICK: Duration = Duration::from_millis(1);

/// Closed-loop clients: each waits for its answer, thinks, and asks again.
#[derive(Clone, Copy, Default)]
pub struct Clients {
    pub count: usize,
    /// This many of them wait for [`Generator::start_spike`].
    pub in_spike: usize,
    pub think: Duration,
    /// The least pause after a refusal.
    pub refused_pause: Duration,
    /// Requests on one connection, or 0 for no limit.
    pub reconnect: u64,
    pub costly_share: f64,
    pub miss_share: f64,
    /// They start evenly over this time.
    pub ramp: Duration,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Client(usize),
    Arrival(Class),
}

#[derive(Default)]
struct Client {
    stream: Option<TcpStream>,
    asked_on_stream: u64,
    request: Option<Request>,
    unsent: Vec<u8>,
    /// The answer so far, until its head is complete.
    head: Vec<u8>,
}

struct Request {
    class: Class,
    since: Instant,
    file_bytes: Option<u64>,
    last: bool,
    /// How it will end, and the bytes that are still to come.
    answer: Option<(Ending, u64)>,
}

pub struct Generator<'a> {
    pub statistics: Statistics,
    server: SocketAddr,
    files: &'a FileSet,
    plan: Clients,
    /// Open-loop arrivals a second, by class.
    rates: [f64; 2],
    /// The closed-loop clients come first. Each arrival is a client that asks once.
    clients: Slab<Client>,
    timers: BinaryHeap<Reverse<(Instant, Due)>>,
    random: Xoshiro256PlusPlus,
    poll: Poll,
    scratch: Vec<u8>,
}

impl<'a> Generator<'a> {
    pub fn new(
        server: SocketAddr,
        files: &'a FileSet,
        plan: Clients,
        seed: u64,
        statistics: Statistics,
    ) -> io::Result<Self> {
        let now = Instant::now();
        let calm = plan.count - plan.in_spike;
        let start = |key: usize| now + plan.ramp * key as u32 / calm as u32;
        Ok(Self {
            statistics,
            server,
            files,
            plan,
            rates: [0.0; 2],
            clients: (0..plan.count)
                .map(|key| (key, Client::default()))
                .collect(),
            timers: (0..calm)
                .map(|key| Reverse((start(key), Due::Client(key))))
                .collect(),
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            poll: Poll::new()?,
            scratch: vec![0; 64 << 10],
        })
    }

    /// Lets the other clients join. If they came all at once they would be refused, and so come
    /// back, in waves for ever.
    pub fn start_spike(&mut self) {
        let now = Instant::now();
        for key in self.plan.count - self.plan.in_spike..self.plan.count {
            let joins = now + self.plan.refused_pause.mul_f64(self.random.random());
            self.timers.push(Reverse((joins, Due::Client(key))));
        }
    }

    /// From now on, requests of this class also arrive as a Poisson process, whatever the server does.
    pub fn set_rate(&mut self, class: Class, per_second: f64) {
        self.rates[class as usize] = per_second;
        self.timers.retain(|timer| timer.0.1 != Due::Arrival(class));
        self.plan_arrival(class, Instant::now());
    }

    fn plan_arrival(&mut self, class: Class, after: Instant) {
        let gap = self.random.sample::<f64, _>(Exp1) / self.rates[class as usize];
        let gap = Duration::try_from_secs_f64(gap).ok();
        if let Some(time) = gap.and_then(|gap| after.checked_add(gap)) {
            self.timers.push(Reverse((time, Due::Arrival(class))));
        }
    }

    pub fn run_for(&mut self, length: Duration) -> io::Result<()> {
        let end = Instant::now() + length;
        let mut events = Events::with_capacity(64);
        let mut had_work = true;
        loop {
            let now = Instant::now();
            if now >= end {
                return Ok(());
            }
            // Waking is slow and coarse, and an arrival's delay would count as the server's. So
            // the last stretch before a timer is spun.
            let next = self.timers.peek().map_or(end, |timer| timer.0.0.min(end));
            let patience = next.saturating_duration_since(now).saturating_sub(TICK);
            let patience = if had_work { Duration::ZERO } else { patience };
            match self.poll.poll(&mut events, Some(patience)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
            let woken = Instant::now();
            if !had_work || events.is_empty() {
                self.statistics.idle += woken - now;
            }
            had_work = !events.is_empty();
            for event in &events {
                self.advance(event.token().0, event.is_read_closed());
            }
            while self.timers.peek().is_some_and(|timer| timer.0.0 <= woken)
                && let Some(Reverse((time, due))) = self.timers.pop()
            {
                had_work = true;
                self.fire(time, due);
            }
        }
    }

    fn fire(&mut self, time: Instant, due: Due) {
        match due {
            Due::Client(key) => {
                let costly = self.random.random_bool(self.plan.costly_share);
                let class = if costly { Class::Costly } else { Class::Static };
                self.ask(key, class, Instant::now());
            }
            Due::Arrival(class) => {
                self.plan_arrival(class, time);
                if self.clients.len() - self.plan.count >= MOST_ARRIVALS {
                    return self.statistics.dropped += 1;
                }
                self.statistics.arrived(time.elapsed());
                let key = self.clients.insert(Client::default());
                self.ask(key, class, time);
            }
        }
    }

    fn ask(&mut self, key: usize, class: Class, since: Instant) {
        let client = &mut self.clients[key];
        client.asked_on_stream += 1;
        let last = key >= self.plan.count || client.asked_on_stream == self.plan.reconnect;
        let file = (class == Class::Static).then(|| self.files.pick(&mut self.random));
        let target: &dyn std::fmt::Display = match &file {
            Some(file) => file,
            None => &&WORK_ROUTE[1..],
        };
        let reload = match self.random.random_bool(self.plan.miss_share) {
            true => "Cache-Control: no-cache\r\n",
            false => "",
        };
        let close = if last { "Connection: close\r\n" } else { "" };
        let head = format_args!("GET /{target} HTTP/1.1\r\nHost: localhost\r\n{reload}{close}\r\n");
        client.unsent.write_fmt(head).expect("it is in memory");
        client.request = Some(Request {
            class,
            since,
            file_bytes: file.map(|file| self.files.sizes[file]),
            last,
            answer: None,
        });
        if (client.connect_and_send(self.server, &self.poll, key)).is_err() {
            self.finish(key, Ending::Error);
        }
    }

    fn advance(&mut self, key: usize, hung_up: bool) {
        let client = self.clients.get_mut(key);
        let ending = client.map(|client| client.advance(&mut self.scratch, hung_up));
        match ending {
            Some(Ok(Some(ending))) => self.finish(key, ending),
            Some(Err(error)) if error.kind() != WouldBlock => self.finish(key, Ending::Error),
            _ => {}
        }
    }

    fn finish(&mut self, key: usize, ending: Ending) {
        let client = &mut self.clients[key];
        let now = Instant::now();
        let request = client.request.take().expect("only a request can end");
        (self.statistics).ended(key, request.class, ending, request.since..now);
        let failed = matches!(ending, Ending::Error | Ending::Wrong);
        if request.last || failed {
            *client = Client::default();
        }
        let pause = self.plan.think.max(match ending {
            Ending::Rejected => self.plan.refused_pause,
            _ if failed => AFTER_AN_ERROR,
            _ => Duration::ZERO,
        });
        if key >= self.plan.count {
            self.clients.remove(key);
        } else if pause.is_zero() {
            self.fire(now, Due::Client(key));
        } else {
            self.timers.push(Reverse((now + pause, Due::Client(key))));
        }
    }

    /// Counts the requests under way at their age so far. Leaving them out would hide the very
    /// clients that a server starves.
    pub fn into_statistics(mut self) -> Statistics {
        let now = Instant::now();
        for (key, client) in &self.clients {
            if let Some(request) = &client.request {
                (self.statistics).ended(key, request.class, Ending::Unfinished, request.since..now);
            }
        }
        self.statistics.close(now);
        self.statistics
    }
}

impl Client {
    fn connect_and_send(&mut self, server: SocketAddr, poll: &Poll, key: usize) -> io::Result<()> {
        if self.stream.is_some() {
            return self.send();
        }
        let stream = self.stream.insert(TcpStream::connect(server)?);
        // Closing by a reset leaves no TIME_WAIT, which would use up the ports within seconds.
        socket2::SockRef::from(&*stream).set_linger(Some(Duration::ZERO))?;
        self.send()?;
        let interest = match self.unsent.is_empty() {
            true => Interest::READABLE,
            false => Interest::READABLE | Interest::WRITABLE,
        };
        let stream = self.stream.as_mut().expect("it was just set");
        poll.registry().register(stream, Token(key), interest)
    }

    fn send(&mut self) -> io::Result<()> {
        while let (Some(mut stream), false) = (self.stream.as_ref(), self.unsent.is_empty()) {
            match stream.write(&self.unsent) {
                Ok(count) => drop(self.unsent.drain(..count)),
                // The handshake is still under way, unless it has failed.
                Err(error) if matches!(error.kind(), WouldBlock | NotConnected) => {
                    return stream.take_error()?.map_or(Ok(()), Err);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn advance(&mut self, scratch: &mut [u8], hung_up: bool) -> io::Result<Option<Ending>> {
        self.send()?;
        let (Some(stream), Some(request), true) =
            (&mut self.stream, &mut self.request, self.unsent.is_empty())
        else {
            return Ok(None);
        };
        loop {
            let count = stream.read(scratch)?;
            let mut body = count;
            if count == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            } else if request.answer.is_none() && self.head.is_empty() {
                match request.read_head(&scratch[..count])? {
                    Some(length) => body -= length,
                    None => self.head.extend(&scratch[..count]),
                }
            } else if request.answer.is_none() {
                self.head.extend(&scratch[..count]);
                if let Some(length) = request.read_head(&self.head)? {
                    body = std::mem::take(&mut self.head).len() - length;
                }
            }
            if let Some((ending, left)) = &mut request.answer {
                match left.checked_sub(body as u64) {
                    None => return Ok(Some(Ending::Wrong)),
                    Some(0) => return Ok(Some(*ending)),
                    Some(more) => *left = more,
                }
            }
            // A short read has emptied the socket, and more data makes a new event.
            if count < scratch.len() && !hung_up && cfg!(unix) {
                return Ok(None);
            }
        }
    }
}

impl Request {
    /// The head's length, once it is complete.
    fn read_head(&mut self, bytes: &[u8]) -> io::Result<Option<usize>> {
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(length) = head.parse(bytes).map_err(io::Error::other)?
        else {
            return Ok(None);
        };
        let value = |name: &str| {
            let header = (head.headers.iter()).find(|it| it.name.eq_ignore_ascii_case(name))?;
            str::from_utf8(header.value).ok()
        };
        let body = value("content-length").and_then(|text| text.parse().ok());
        let body: u64 = body.ok_or(ErrorKind::InvalidData)?;
        self.last |= value("connection") == Some("close");
        let ending = match head.code {
            Some(200) if self.file_bytes.is_none_or(|bytes| bytes == body) => Ending::Served(body),
            Some(503) => Ending::Rejected,
            _ => Ending::Wrong,
        };
        self.answer = Some((ending, body));
        Ok(Some(length))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;
    use crate::Fields;
    use crate::trials::web::settings::PARAMS;

    /// Loads a server that answers its n-th client with `answer(n)`, one client at a time.
    fn against(plan: Clients, rate: f64, answer: fn(usize) -> &'static str) -> Fields {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().map_while(Result::ok).enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                lines.take_while(|line| !line.is_empty()).count();
                let _ = stream.write_all(answer(number).as_bytes());
            }
        });
        let given = Fields::from_iter([("file_bytes", "2"), ("size_spread", "0")]);
        let files = FileSet::new(&given.params(PARAMS).unwrap());
        let statistics = Statistics::new(plan.count, Duration::ZERO);
        let mut generator = Generator::new(address, &files, plan, 1, statistics).unwrap();
        generator.set_rate(Class::Static, rate);
        generator.run_for(Duration::from_millis(500)).unwrap();
        generator.into_statistics().outcome().fields
    }

    const GOOD: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

    #[test]
    fn a_stall_delays_every_arrival_that_it_covers() {
        let fields = against(Clients::default(), 200.0, |number| {
            std::thread::sleep(Duration::from_millis(if number == 0 { 600 } else { 0 }));
            GOOD
        });
        assert!(fields.number("unfinished") > Some(50.0), "{fields:?}");
        assert!(fields.number("latency_p90_us") > Some(350e3), "{fields:?}");
    }

    #[test]
    fn each_kind_of_ending_is_told_apart() {
        let plan = Clients {
            count: 1,
            reconnect: 1,
            ..Clients::default()
        };
        let fields = against(plan, 0.0, |number| match number {
            0 => "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n",
            1 => "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no",
            2 => "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nbad",
            _ => GOOD,
        });
        let counts = ["rejected", "errors", "wrong_answers"].map(|name| fields.number(name));
        assert_eq!(counts, [Some(1.0); 3]);
        assert!(fields.number("requests") > Some(0.0));
    }
}
