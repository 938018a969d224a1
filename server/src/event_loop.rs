//! One thread drives every connection, and hands what blocks to helpers, as Flash did
//! (Pai, Druschel and Zwaenepoel, USENIX 1999).

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use inorder_stm::params::Params;
use parking_lot::Mutex;

use super::Running;
use super::service::{Service, Session, Step};
use super::settings;
use super::socket::{Cause, Connection, Connections, Poller, Ready};

type Client = Box<Connection<Session>>;

/// A connection is in at most one channel, so the limit on connections bounds them all.
struct Loop {
    service: Arc<Service>,
    reads: Sender<(Step, Client)>,
    work: Option<Sender<(Step, Client)>>,
    helped: Receiver<Client>,
    /// Those that could go on at once. They wait a turn, so that no client keeps the thread.
    next_turn: Vec<Ready<Session>>,
}

struct EventLoop {
    open: Arc<Connections<Session>>,
    threads: Vec<JoinHandle<()>>,
}

pub(super) fn start(
    listener: TcpListener,
    service: Arc<Service>,
    params: &Params,
) -> io::Result<Box<dyn Running>> {
    let poller = Poller::new(listener, service.limits(params))?;
    let mut server = EventLoop {
        open: poller.open.clone(),
        threads: Vec::new(),
    };
    let (done, helped) = mpsc::channel();
    let most = settings::HELPERS.get(params) as usize;
    let mut helpers = |count| server.helpers(count, &service, &done);
    let state = Loop {
        reads: helpers(most)?,
        work: settings::OFFLOAD
            .get(params)
            .then(|| helpers(service.work_threads(most)))
            .transpose()?,
        service,
        helped,
        next_turn: Vec::new(),
    };
    let thread = thread::Builder::new().name("event-loop".into());
    server.threads.push(thread.spawn(|| state.run(poller))?);
    Ok(Box::new(server))
}

impl Loop {
    fn run(mut self, mut poller: Poller<Session>) {
        let mut ready = Vec::new();
        while poller.poll(ready.is_empty(), &mut ready) {
            ready.extend(
                self.helped
                    .try_iter()
                    .map(|client| (Cause::Writable, client)),
            );
            for (cause, client) in ready.drain(..) {
                self.advance(cause, client);
            }
            std::mem::swap(&mut ready, &mut self.next_turn);
        }
    }

    /// Takes a connection as far as it can go, through one request at most.
    fn advance(&mut self, cause: Cause, mut client: Client) -> Option<()> {
        let service = &*self.service;
        if cause == Cause::Silent {
            service.time_out(&mut client.state, &mut client.buffers);
        }
        client = match cause {
            Cause::Readable => client.receive()?,
            Cause::Writable | Cause::Silent => client.flush()?,
        };
        loop {
            let step = service.step(&mut client.state, &mut client.buffers);
            match (&step, &self.work) {
                (Step::Send, _) => {}
                (Step::Work, None) => service.work(&mut client.state, &mut client.buffers),
                (Step::Work, Some(helpers)) => return helpers.send((step, client)).ok(),
                (Step::Load(_), _) => return self.reads.send((step, client)).ok(),
                (Step::Receive, _) => {
                    break self
                        .next_turn
                        .push((Cause::Readable, client.await_input()?));
                }
                (Step::Linger, _) => break client.linger(),
                (Step::Close, _) => break,
            }
            client = client.flush()?;
            if !client.buffers.input().is_empty() {
                break self.next_turn.push((Cause::Writable, client));
            }
        }
        Some(())
    }
}

impl EventLoop {
    fn helpers(
        &mut self,
        count: usize,
        service: &Arc<Service>,
        done: &Sender<Client>,
    ) -> io::Result<Sender<(Step, Client)>> {
        let (sender, jobs) = mpsc::channel::<(Step, Client)>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..count {
            let jobs = jobs.clone();
            let done = done.clone();
            let service = service.clone();
            let open = self.open.clone();
            self.threads.push(thread::Builder::new().spawn(move || {
                let next = || jobs.lock().recv();
                while let Ok((step, mut client)) = next() {
                    let Connection { state, buffers, .. } = &mut *client;
                    match step {
                        Step::Load(read) => {
                            service.loaded(service.folder.read(read), state, buffers)
                        }
                        _ => service.work(state, buffers),
                    }
                    if done.send(client).is_err() {
                        return;
                    }
                    open.wake();
                }
            })?);
        }
        Ok(sender)
    }
}

impl Running for EventLoop {
    fn drain(&self) {
        self.open.drain();
    }

    fn connections(&self) -> usize {
        self.open.count()
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        self.open.stop();
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}
