use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, net::TcpListener, ops::ControlFlow, panic, thread};

use librepl::{
    Broker, Compression, ErrorKind, Header, Isolation, Log, NewRecord, Reader, Result, Start, Store,
};

const PATIENCE: Duration = Duration::from_secs(120);

fn scratch(name: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_dir_all(&path);
    fs::create_dir_all(&path).unwrap();
    path
}

fn values(reader: Reader) -> Vec<Vec<u8>> {
    reader
        .map(|record| record.unwrap().value.unwrap())
        .collect()
}

#[test]
fn a_batch_keeps_headers_times_and_nulls() -> Result<()> {
    let log = Log::open(scratch("batch").join("t-0"), &[])?;
    let full = NewRecord::new("")
        .key("k")
        .header("a", None)
        .header("", Some(b""))
        .timestamp(7);
    assert_eq!(log.append(full.clone())?, 0);
    assert_eq!(
        log.append_batch(&[NewRecord::default(), full], Compression::Lz4)?,
        1..3
    );
    let read: Vec<_> = log
        .reader(Start::Earliest, Isolation::Appended)?
        .collect::<Result<_>>()?;
    assert_eq!((&read[1].key, &read[1].value), (&None, &None));
    for record in [&read[0], &read[2]] {
        assert_eq!(
            (record.timestamp, record.key.as_deref()),
            (7, Some(&b"k"[..]))
        );
        assert_eq!(record.value, Some(vec![]));
        let null = Header {
            key: b"a".to_vec(),
            value: None,
        };
        assert_eq!(
            record.headers,
            [
                null,
                Header {
                    key: vec![],
                    value: Some(vec![])
                }
            ]
        );
    }
    log.close()
}

#[test]
fn errors_have_a_kind_and_a_cause() -> Result<()> {
    let path = scratch("errors").join("t-0");
    let log = Log::open(&path, &[])?;
    assert_eq!(Log::open(&path, &[]).unwrap_err().kind, ErrorKind::Locked);
    assert_eq!(Log::open("a\0b", &[]).unwrap_err().kind, ErrorKind::Invalid);
    let mistyped = Log::open(&path, &[("segment.byte", "1")]).unwrap_err();
    assert!(mistyped.to_string().contains("segment.bytes"));

    log.append_batch(&vec![NewRecord::new("v"); 3], Compression::None)?;
    log.set_cursor("c", 2)?;
    let mut reader = log.reader(Start::Offset(0), Isolation::Durable)?;
    log.delete_before(1)?;
    assert_eq!(
        reader.next().unwrap().unwrap_err().kind,
        ErrorKind::OutOfRange
    );
    reader.seek(Start::Offset(log.cursor("c")?))?;
    assert_eq!((reader.next().unwrap()?.offset, reader.position()?), (2, 3));
    drop(log);
    assert_eq!(reader.next().unwrap().unwrap_err().kind, ErrorKind::Misuse);
    assert_eq!(Log::open_read_only(&path)?.offsets()?, 1..3);
    Ok(())
}

#[test]
fn threads_share_a_log_that_syncs_by_itself() -> Result<()> {
    let log = Log::open(scratch("threads").join("t-0"), &[("flush.ms", "10")])?;
    let mut reader = log.reader(Start::Latest, Isolation::Durable)?;
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..500).for_each(|_| assert!(log.append("v").is_ok())));
        }
        for offset in 0..2000 {
            assert_eq!(reader.poll(PATIENCE).unwrap().unwrap().offset, offset);
        }
    });
    let start = Instant::now();
    assert_eq!(reader.poll(Duration::from_millis(5))?, None);
    assert!(start.elapsed() >= Duration::from_millis(5));
    Ok(())
}

#[test]
fn a_store_reports_its_recovery_which_can_be_canceled() -> Result<()> {
    let path = scratch("store");
    Log::open(path.join("events-3"), &[])?.append(&[7; 5000])?;
    fs::remove_file(path.join("events-3/repl.resume")).unwrap();

    let canceled = Store::open(&path, &[], |_| ControlFlow::Break(()));
    assert_eq!(canceled.unwrap_err().kind, ErrorKind::Canceled);
    assert!(panic::catch_unwind(|| Store::open(&path, &[], |_| panic!("expected"))).is_err());
    let mut last = None;
    let mut store = Store::open(&path, &[], |progress| {
        last = Some((progress.bytes_done, progress.bytes_total));
        ControlFlow::Continue(())
    })?;
    let size = fs::metadata(path.join("events-3/00000000000000000000.log"))
        .unwrap()
        .len();
    assert_eq!(last, Some((size, size)));
    assert_eq!(
        Store::create(&path, &[]).unwrap_err().kind,
        ErrorKind::Locked
    );
    let reader = store
        .log("events", 3)?
        .reader(Start::Earliest, Isolation::Appended)?;
    assert_eq!(values(reader), [[7; 5000]]);
    assert_eq!(store.add("a", 0)?.append("v")?, 0);
    store.remove("events", 3)?;
    assert_eq!(store.partitions()?, [("a".to_string(), 0)]);
    store.close()
}

#[test]
fn a_broker_commits_and_keeps_its_directory() -> Result<()> {
    let path = scratch("broker");
    let broker = Broker::open(&path, &[("repl.topics", "t:2")])?;
    assert_eq!(broker.append("t", 1, &["a".into(), "b".into()])?, 0..2);
    assert_eq!(
        broker.append("t", 2, &["c".into()]).unwrap_err().kind,
        ErrorKind::NotFound
    );
    assert_eq!(
        Broker::open(&path, &[]).unwrap_err().kind,
        ErrorKind::Locked
    );
    let mut outliving = broker.reader("t", 1, Start::Earliest)?;
    broker.close()?;
    assert_eq!(
        outliving.next().unwrap().unwrap_err().kind,
        ErrorKind::Misuse
    );
    let broker = Broker::open(&path, &[])?;
    assert_eq!(
        values(broker.reader("t", 1, Start::Earliest)?),
        [b"a", b"b"]
    );

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listener = format!("PLAINTEXT://{}", taken.local_addr().unwrap());
    let refusal = Broker::start(&[("listeners", &listener)]).unwrap_err();
    assert!(refusal.to_string().contains("in use"), "{refusal}");
    Ok(())
}
