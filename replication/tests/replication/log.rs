use std::fs;

use inorder_replication::{LogError, LogFile};

const FRAMES: [&[u8]; 3] = [b"first", b"the second", b"and the last"];
/// Where each frame ends, after the file's 16 bytes and a head of 16 for each.
const ENDS: [usize; 3] = [37, 63, 91];

fn written() -> (tempfile::NamedTempFile, Vec<u8>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut log = LogFile::at(file.path());
    log.rewrite(&FRAMES[..2]).unwrap();
    log.append(FRAMES[2]).unwrap();
    let bytes = fs::read(&file).unwrap();
    assert_eq!(bytes.len(), ENDS[2]);
    (file, bytes)
}

#[test]
fn a_torn_tail_is_dropped_and_written_over() {
    let (file, bytes) = written();
    for (len, zeros) in (ENDS[1]..ENDS[2])
        .step_by(3)
        .flat_map(|len| [(len, 0), (len, ENDS[2] - len)])
    {
        fs::write(&file, [&bytes[..len], &vec![0; zeros]].concat()).unwrap();
        let mut log = LogFile::at(file.path());
        assert_eq!(log.read().unwrap(), FRAMES[..2]);
        log.append(b"anew").unwrap();
        assert_eq!(log.read().unwrap(), [FRAMES[0], FRAMES[1], b"anew"]);
    }
}

#[test]
fn a_changed_byte_before_the_last_frame_is_refused_and_left_alone() {
    let (file, bytes) = written();
    for at in 0..ENDS[1] {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x40;
        fs::write(&file, &damaged).unwrap();
        let error = LogFile::at(file.path()).read().unwrap_err();
        let fits = match error {
            LogError::Foreign => at < 12,
            LogError::Version(_) => (12..16).contains(&at),
            LogError::Corrupt(start) => start == if at < ENDS[0] { 16 } else { ENDS[0] },
            _ => false,
        };
        assert!(fits, "byte {at}: {error}");
        assert_eq!(fs::read(&file).unwrap(), damaged);
    }
}
