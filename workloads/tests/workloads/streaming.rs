//! Reordering, pacing, pipes, packets and the check of a replay.

use std::io::{self, BufRead, BufReader, Write};

use inorder_stm::stream::{Pull, Request};
use inorder_stm::{Engine, Job, State};
use inorder_workloads::Workload;
use inorder_workloads::replay::{ReplayError, operators};
use inorder_workloads::trace::Trace;

use crate::support::{
    assert_refused, below_header, configured, csv, file, in_order, lines, plan, replay_with,
    run_traces, sequential, simulated, speculating,
};

#[test]
fn only_an_event_beyond_the_bound_is_late_and_ties_keep_file_order() {
    let trace = "key,time\na,10\nb,7\nc,6.999\nd,7\ne,10\n";
    let (lines, replayed) = replay_with("visits reorder=3s", trace, &mut sequential);
    assert_eq!(lines, ["2,b,1,1", "4,d,1,1", "1,a,1,1", "5,e,1,1"]);
    let replayed = replayed.unwrap();
    assert_eq!((replayed.out_of_order, replayed.late), (3, 1));
    let notice = replayed.notices[0].message.to_string();
    assert!(notice.contains("the first is at line 4"));
}

#[test]
fn a_skipped_row_makes_no_other_late() {
    let visits = lines("visits reorder=1s skip=true", "key,time\n,900\na,1\n");
    assert_eq!(visits, ["2,a,1,1"]);
}

#[test]
fn the_reorder_buffer_is_bounded() {
    let trace = csv("key,time", 0..100, |time| format!("a,{time}"));
    let line = |seconds| format!("visits reorder={seconds}s reorder_buffer=10");
    assert_eq!(lines(&line(10), &trace).len(), 100);
    assert_refused(&line(11), &trace, "more than 10 events are waiting");
}

#[test]
fn runs_of_rows_may_be_parsed_in_any_order() {
    let mut backwards = |job: &Job<'_>, state: &mut State| {
        let mut chunks = [(); 3].map(|()| job.chunk());
        chunks
            .iter_mut()
            .for_each(|chunk| assert_eq!(chunk.pull(Request::up_to(2)), Pull::Ready));
        chunks.iter_mut().rev().for_each(|chunk| chunk.decode());
        job.run(state)
    };
    let trace = "key,time\na,5\na,x\na,3\na,7\na,y\na,6\n";
    let (_, replayed) = replay_with("visits skip=true order=file", trace, &mut backwards);
    let replayed = replayed.unwrap();
    assert_eq!((replayed.out_of_order, replayed.skipped), (2, 2));
    assert!(replayed.notices[0].message.to_string().contains("line 3"));
}

#[test]
fn paced_rows_arrive_on_time_and_are_previewed_while_they_wait() {
    let trace = "key,time,seen\na,2,100\nb,1,101\nc,3,102\nd,9,104\n";
    let run = |line: &str, previews| {
        let mut execute =
            |job: &Job<'_>, state: &mut State| Engine::new(1).previews(previews).run(job, state);
        let (lines, replayed) = simulated(|| replay_with(line, trace, &mut execute));
        let replayed = replayed.unwrap();
        let longest_ms = (replayed.latency_ns.unwrap().max() as f64 / 1e6).round();
        let (ms, speculated) = ((replayed.seconds * 1e3).round(), replayed.report.speculated);
        (lines.concat(), ms, longest_ms, speculated)
    };
    let as_filed = "1,a,1,12,b,1,13,c,1,14,d,1,1";
    let sorted = "2,b,1,11,a,1,13,c,1,14,d,1,1";
    let by_time = run("visits pace=10 order=file", true);
    assert_eq!(by_time, (as_filed.into(), 700.0, 0.0, 0));
    let by_arrival = run("visits pace=10 :arrival=seen", true);
    assert_eq!(by_arrival, (sorted.into(), 300.0, 0.0, 0));
    for (previews, speculated) in [(false, 0), (true, 3)] {
        let reordered = run("visits pace=10 :arrival=seen reorder=5s", previews);
        assert_eq!(reordered, (sorted.into(), 400.0, 400.0, speculated));
    }
}

#[test]
fn a_pipes_rows_are_answered_before_more_come() {
    for line in ["visits", "visits reorder=0"] {
        let ((rows, mut feed), (answers, mut out)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let replaying = std::thread::spawn(move || {
            let (replay, out) = (configured(line).unwrap(), &mut io::BufWriter::new(&mut out));
            let traces = vec![Trace::from_stream("a pipe", rows)];
            run_traces(&replay, traces, out, &mut speculating)
        });
        let mut answers = BufReader::new(answers).lines();
        for (row, answer) in [
            ("key,time", "event,key,visit,hits"),
            ("a,1", "1,a,1,1"),
            ("a,2", "2,a,1,2"),
        ] {
            writeln!(feed, "{row}").unwrap();
            assert_eq!(answers.next().unwrap().unwrap(), answer);
        }
        drop(feed);
        assert_eq!(replaying.join().unwrap().unwrap().events, 2);
    }
}

#[test]
fn a_full_output_ends_an_endless_trace() {
    struct Endless;
    impl io::Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            b"1\n".repeat(buffer.len() / 2).as_slice().read(buffer)
        }
    }
    let replay = configured("moving-average").unwrap();
    let trace = Trace::from_stream("endless", io::Read::chain(&b"value\n"[..], Endless));
    let out = &mut &mut [0; 1000][..];
    let ended = run_traces(&replay, vec![trace], out, &mut speculating);
    assert!(matches!(ended, Err(ReplayError::Output(_))));
}

#[test]
fn the_check_counts_what_differs_from_the_sequential_run() {
    let replay = configured("visits gap=1s reorder=9s").unwrap();
    let check = |execute: &mut inorder_workloads::Execute<'_>| {
        let trace = Trace::from_stream("a pipe", &b"key,time\nc,9\nb,8\na,5\na,1\n"[..]);
        let opened = replay.open_checked(vec![trace]).unwrap();
        let replayed = opened.run(&mut io::sink(), &mut replay.schema().state(), execute);
        let found = replayed.unwrap().comparison.unwrap();
        let (wrong, reordered) = (found.wrong_outputs, found.reordered_outputs);
        (wrong, reordered, found.state_matches)
    };
    assert_eq!(check(&mut speculating), (0, 0, true));
    assert_eq!(check(&mut in_order(2, &[1, 0])), (2, 2, false));
}

#[test]
fn packets_give_the_outputs_of_their_trace() {
    let line = "visits reorder=2s skip=true";
    let trace = "key,time\na,3\nb,x\na,2\nb,4\na,1\n";
    let (replay, mut packets, mut out) = (configured(line).unwrap(), Vec::new(), Vec::new());
    let opened = replay.open(Trace::open(file(trace).path()).unwrap());
    let packed = opened.unwrap().pack(2, &mut |packet| {
        packets.insert(0, packet);
        Ok(())
    });
    let packed = packed.unwrap();
    assert_eq!((packed.events, packed.skipped, packed.late), (3, 1, 1));
    assert_eq!(packets.len(), 2);
    let mut run = |mut packets: Vec<Vec<u8>>| {
        let state = &mut replay.schema().state();
        replay.run_packets(&mut || packets.pop(), &mut out, state, &mut sequential)
    };
    run(packets).unwrap();
    let refusal = run(vec![b"other".to_vec()]).unwrap_err();
    assert!(refusal.to_string().contains("packet"));
    assert_eq!(below_header(&out)[..3], lines(line, trace));
}

#[test]
fn a_trace_is_a_workload_with_its_own_conflicts() {
    let ledger = operators()[0].workload();
    let trace = file("payer,to,amount\na,b,1\nb,c,1\nd,e,1\nf,g,x\nf,g,1\n");
    let mut plan = plan(&ledger, 100, "from_column=payer initial=5 work=10us");
    let path = trace.path().to_str().unwrap();
    plan.params.set("trace", path).unwrap();
    let fault = ledger.survey(&plan.params).unwrap_err().to_string();
    assert!(fault.contains("line 5"), "{fault}");
    assert!(fault.contains("skip_bad_rows=true"), "{fault}");
    plan.params.set("skip_bad_rows", "true").unwrap();
    assert_eq!(ledger.survey(&plan.params).unwrap().unwrap().events, 4);
    let instance = ledger.generate(&plan).unwrap();
    let audit = instance.audited(&mut speculating).unwrap();
    assert_eq!((audit.events, audit.observed_conflict_rate), (4, 0.25));
    assert_eq!(audit.speedup_bound(8), 2.0);
}
