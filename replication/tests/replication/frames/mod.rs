//! Random logs, cut and damaged at every byte.

mod oracle;

use inorder_replication::LogFile;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use oracle::{Verdict, check, file_of, frame};

/// Some payloads are empty, some all zeros, and some look like frames themselves.
fn logs() -> impl Iterator<Item = (Vec<Vec<u8>>, Xoshiro256PlusPlus)> {
    let count = std::env::var("INORDER_SEEDS").map_or(8, |count| count.parse().unwrap());
    (0..count).map(|seed| {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let payloads = (0..1 + seed % 4).map(|_| {
            let bytes = Vec::from_iter((0..rng.random_range(0..12)).map(|_| rng.random()));
            match rng.random_range(0..4) {
                0 => vec![0; 2 * bytes.len()],
                1 => frame(&bytes),
                _ => bytes,
            }
        });
        (payloads.collect(), rng)
    })
}

#[test]
fn a_log_cut_at_any_byte_keeps_every_whole_frame() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    for (payloads, _) in logs() {
        let bytes = file_of(&payloads);
        LogFile::at(&path)
            .rewrite(&Vec::from_iter(payloads.iter().map(Vec::as_slice)))
            .unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), bytes);
        for length in 0..=bytes.len() {
            let whole =
                (1..=payloads.len()).rfind(|&count| file_of(&payloads[..count]).len() <= length);
            match check(&path, &bytes[..length]) {
                Verdict::Frames(read) => assert_eq!(read, payloads[..whole.unwrap()]),
                _ => assert_eq!(whole, None),
            }
        }
    }
}

#[test]
fn a_changed_byte_loses_at_most_the_last_frame_in_silence() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut taken_for_torn = 0;
    for (payloads, mut rng) in logs() {
        let all_but_last = &payloads[..payloads.len() - 1];
        for at in 0..file_of(&payloads).len() {
            let mut bytes = file_of(&payloads);
            bytes[at] ^= rng.random_range(1..=u8::MAX);
            if let Verdict::Frames(read) = check(file.path(), &bytes) {
                assert!(read == all_but_last && at >= file_of(all_but_last).len());
                taken_for_torn += 1;
            }
        }
    }
    assert!(taken_for_torn > 0);
}
