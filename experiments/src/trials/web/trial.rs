//! The trial `web`: a server of this process under the load generator, on loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use inorder_server::{Model, Server, raise_descriptor_limit};
use inorder_stm::params::Params;
use inorder_stm::{BoxError, Calibration};

use super::cores::{self, Side};
use super::files::{FileSet, MOST_SET_BYTES};
use super::load::{Clients, Generator, MOST_ARRIVALS};
use super::settings::*;
use super::statistics::{Class, Statistics};
use crate::machine::{self, Usage};
use crate::measures::table::OF_SERVERS;
use crate::trials::declared::{Declared, require};
use crate::{BadSetting, Fields, Outcome, Run};

/// Costly arrivals stay at this share of capacity until the warm-up ends, so overload is a spike.
const CALM_LOAD: f64 = 0.25;
const MOST_SAMPLES: u32 = 10_000;
/// For files being read, listeners, pollers and pipes.
const SPARE_DESCRIPTORS: usize = 128;

pub const TRIAL: Declared = Declared {
    name: "web",
    help: "an HTTP server under closed-loop clients and open-loop arrivals",
    params: PARAMS,
    measures: &[
        "seconds",
        "throughput",
        "rejected_share",
        "latency_us",
        "context_switches",
        "warning",
    ],
    more_measures: OF_SERVERS,
    refine,
    expected_time: |point| {
        let setting_up = Duration::from_millis(50);
        settings(point).map_or(Duration::ZERO, |(_, params)| length(&params) + setting_up)
    },
    run: |bench| match bench.run.recorded {
        true => measure(bench.run),
        false => Ok(Outcome::ok()),
    },
};

/// The model that `fields` name, and the values of its parameters and the trial's.
fn settings(fields: &Fields) -> Result<(Model, Params), BadSetting> {
    let model = Model::named(MODEL.get(&fields.params(PARAMS)?)).expect("it is among the choices");
    Ok((model, fields.params(&[PARAMS, &model.params()].concat())?))
}

fn length(params: &Params) -> Duration {
    WARM_UP.get(params) + SETTLE.get(params) + DURATION.get(params)
}

fn all_clients(params: &Params) -> usize {
    (CLIENTS.get(params) + SPIKE_CLIENTS.get(params)) as usize
}

fn refine(given: &Fields, point: &mut Fields) -> Result<(), BadSetting> {
    let (_, params) = &settings(given)?;
    let (sample, load) = (SAMPLE.get(params), COSTLY_LOAD.get(params));
    let lasts = !DURATION.get(params).is_zero();
    require(lasts, "duration", "`duration` must be above 0")?;
    let cause = "there is no load: set `clients`, `static_rate` or `costly_load`";
    let is_loaded = all_clients(params) > 0 || STATIC_RATE.get(params) + load > 0.0;
    require(is_loaded, "clients", cause)?;
    let cause = "that is over a million arrivals a second for each core: raise `cpu`";
    let most_load = MOST_RATE * params.duration("cpu").as_secs_f64();
    require(load <= most_load, "costly_load", cause)?;
    let cause = "a run holds at most 10000 samples; sample less often";
    let is_sparse = sample.is_zero() || length(params) <= sample * MOST_SAMPLES;
    require(is_sparse, "sample", cause)?;
    let cause = "the files would take over 8 GiB: lower `files` or `file_bytes`";
    let bytes: u64 = FileSet::new(params).sizes.iter().sum();
    require(bytes <= MOST_SET_BYTES, "files", cause)?;
    *point = params.iter().collect();
    point.set("isolate", ISOLATE.get(params) && cores::can_isolate());
    Ok(())
}

fn measure(run: &Run) -> Result<Outcome, BoxError> {
    let (model, params) = settings(&run.point)?;
    let isolate = ISOLATE.get(&params) && cores::can_isolate();
    let server_cores = machine::cores() - usize::from(isolate);
    let capacity = server_cores as f64 / params.duration("cpu").as_secs_f64();
    let costly_rate = |load: f64| if load > 0.0 { load * capacity } else { 0.0 };

    // Both ends of each connection are in this process, and no arrival need be answered in time.
    let rate = STATIC_RATE.get(&params) + costly_rate(COSTLY_LOAD.get(&params));
    let arrivals = MOST_ARRIVALS.min((rate * length(&params).as_secs_f64()) as usize);
    let clients = all_clients(&params);
    let needed = 2 * (clients + arrivals) + SPARE_DESCRIPTORS;
    if let Some(limit) = raise_descriptor_limit().filter(|&limit| limit < needed as u64) {
        return Ok(Outcome::unsupported(format!(
            "it may need {needed} descriptors, and the hard limit is {limit}: raise `ulimit -Hn`"
        )));
    }
    let files = FileSet::new(&params);
    let folder = files.write()?;
    grow_descriptor_table(needed)?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let server = on(Side::Server, isolate, || {
        Ok(Server::start(folder.path(), address, model, &params)?)
    })?;
    // Half, since a server may count a connection for a moment after it has closed.
    let room = (run.point.number("connections")).map_or(usize::MAX, |most| most as usize / 2);
    let at_once = clients.min(params.integer("backlog") as usize).min(room);
    files.prime(server.address(), at_once.clamp(1, 32))?;

    on(Side::Generator, isolate, || {
        let plan = Clients {
            count: clients,
            in_spike: SPIKE_CLIENTS.get(&params) as usize,
            think: THINK.get(&params),
            refused_pause: REFUSED_PAUSE.get(&params),
            reconnect: RECONNECT.get(&params),
            costly_share: COSTLY_SHARE.get(&params),
            miss_share: MISS_SHARE.get(&params),
            ramp: WARM_UP.get(&params) / 2,
        };
        let statistics = Statistics::new(clients, SAMPLE.get(&params));
        let mut generator = Generator::new(server.address(), &files, plan, run.seed, statistics)?;
        generator.set_rate(Class::Static, STATIC_RATE.get(&params));
        let calm_load = COSTLY_LOAD.get(&params).min(CALM_LOAD);
        generator.set_rate(Class::Costly, costly_rate(calm_load));
        generator.run_for(WARM_UP.get(&params))?;
        generator.start_spike();
        generator.set_rate(Class::Costly, costly_rate(COSTLY_LOAD.get(&params)));
        generator.run_for(SETTLE.get(&params))?;

        let counted = server.counts();
        let used = Usage::of_other_threads();
        generator.statistics.restart();
        generator.run_for(DURATION.get(&params))?;
        let counts = server.counts();
        let used = Usage::between(used, Usage::of_other_threads());

        let mut outcome = generator.into_statistics().outcome();
        let fields = &mut outcome.fields;
        let hits = counts.hits - counted.hits;
        let misses = counts.misses - counted.misses;
        let miss_share = misses as f64 / (hits + misses) as f64;
        fields.set("observed_miss_share", miss_share);
        if let (Some(used), Some(requests), Some(seconds)) =
            (used, fields.number("requests"), fields.number("seconds"))
        {
            let cpu_seconds = used.cpu_seconds.max(0.0);
            fields.set("server_cpu_us", cpu_seconds * 1e6 / requests);
            let core_seconds = seconds * server_cores as f64;
            fields.set("server_busy_share", cpu_seconds / core_seconds);
            fields.set("context_switches", used.context_switches);
        }
        fields.set("costly_capacity", capacity);
        fields.set("steps_per_us", Calibration::host().steps_per_us());
        Ok(outcome)
    })
}

/// Linux stalls a process with threads for many milliseconds each time that its table doubles.
fn grow_descriptor_table(descriptors: usize) -> std::io::Result<()> {
    let (pipe, _) = std::io::pipe()?;
    let copies = (SPARE_DESCRIPTORS / 2..descriptors).map_while(|_| pipe.try_clone().ok());
    drop(Vec::from_iter(copies));
    Ok(())
}

/// Runs `body` on a thread of its own, on that side's cores.
fn on<R: Send>(
    side: Side,
    isolate: bool,
    body: impl FnOnce() -> Result<R, BoxError> + Send,
) -> Result<R, BoxError> {
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            if isolate {
                cores::confine(side)?;
            }
            body()
        });
        (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
