//! Feeds and replicas under random SIGKILLs. `INORDER_KILLS=100` sets how many.

use std::time::Duration;

use inorder::rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::site::{Site, eventually};
use crate::recovery::{BARS, prepared, wanted_kills};

crate::tests![feeds_and_replicas_that_are_killed_again_and_again_give_the_sequential_output];

fn feeds_and_replicas_that_are_killed_again_and_again_give_the_sequential_output() {
    let site = Site::with(prepared(12_000), 1, "");
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let (mut kills, mut jobs, mut resumptions) = ([0; 3], 0, 0);
    while kills.iter().sum::<u32>() < wanted_kills() || kills.contains(&0) || resumptions == 0 {
        let mode = ["active", "passive"][jobs % 2];
        let replica = format!("run --mode {mode} --checkpoint-interval 5ms --lease 100ms");
        let actions = [
            format!("feed in.csv {BARS} --batch 10"),
            replica.clone(),
            replica,
        ];
        let names = ["feed", "first", "second"];
        let read = site.start("read", "read");
        let mut processes = [0, 1, 2].map(|index| site.start(names[index], &actions[index]));
        let mut longest = Duration::from_millis(60);
        while processes
            .iter_mut()
            .any(|process| process.ended().is_none())
        {
            std::thread::sleep(rng.random_range(Duration::ZERO..longest));
            let victim = rng.random_range(0..3);
            if processes[victim].ended().is_none() {
                processes[victim].signal("KILL");
                eventually("a death", || processes[victim].ended().is_some());
                let said = site.said(names[victim]);
                resumptions +=
                    u32::from(said.contains("starting after") && !said.contains("message 0\n"));
                processes[victim] = site.start(names[victim], &actions[victim]);
                kills[victim] += 1;
                longest = longest.mul_f64(1.05);
            }
        }
        for process in processes.into_iter().chain([read]) {
            assert_eq!(process.status(), Some(0));
        }
        assert!(site.sandbox.read("read.out") == site.expected, "job {jobs}");
        site.run("remove", 0);
        jobs += 1;
    }
    println!(
        "{kills:?} kills of the feed and two replicas in {jobs} jobs; {resumptions} had resumed from a checkpoint"
    );
}
