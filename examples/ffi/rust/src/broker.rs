use std::ffi::{CStr, OsStr};
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io, ops::Range, os::unix::ffi::OsStrExt, ptr, sync::Arc, time::Duration};

use crate::engine::{Engine, PATIENCE};
use crate::error::c_text;
use crate::{sys, Error, ErrorKind, NewRecord, Reader, Result, Settings, Start};

struct TemporaryDirectory(PathBuf);

impl TemporaryDirectory {
    fn new() -> Result<Self> {
        let mut name = c_text(env::temp_dir().join("librepl-XXXXXX"))?.into_bytes_with_nul();
        if unsafe { sys::mkdtemp(name.as_mut_ptr().cast()) }.is_null() {
            let cause = io::Error::last_os_error();
            let message = format!("cannot make a directory in {:?}: {cause}", env::temp_dir());
            return Err(Error::new(ErrorKind::Io, message));
        }
        Ok(Self(OsStr::from_bytes(&name[..name.len() - 1]).into()))
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// A Kafka broker on threads of its own, by default on a free port of 127.0.0.1.
///
/// Its settings are those of `repld`. `repl.topics` lists topics to create, as `NAME:PARTITIONS`.
pub struct Broker {
    engine: Arc<Engine>,
    address: String,
    directory: Option<TemporaryDirectory>,
}

impl Broker {
    /// Starts an empty one for a test, whose data is never synced, and goes when it is dropped.
    pub fn start(settings: Settings) -> Result<Self> {
        let directory = TemporaryDirectory::new()?;
        let mut broker = Self::new(sys::RUNNER_SCRATCH, &directory.0, settings)?;
        broker.directory = Some(directory);
        Ok(broker)
    }

    /// Recovers or creates a data directory, and returns once it is served. Recovery takes as long
    /// as it needs, and a wait for a controller at most 30 seconds.
    pub fn open(path: impl AsRef<Path>, settings: Settings) -> Result<Self> {
        Self::new(sys::RUNNER_SERVER, path.as_ref(), settings)
    }

    fn new(kind: u32, path: &Path, settings: Settings) -> Result<Self> {
        let path = c_text(path)?;
        let engine = Engine::new(kind, settings)?;
        let runner = engine.runner();
        let host = unsafe { sys::repl_runner_host(runner) };
        engine.call(|e| unsafe { sys::repl_runner_open_node(runner, path.as_ptr(), 0, e) })?;
        let started = engine.repeat(Duration::MAX, |e| unsafe {
            sys::repl_runner_node_status(runner, PATIENCE.as_millis() as i64, e)
        });
        started.or_else(|stopped| engine.stop().and(Err(stopped)))?;
        let address = unsafe { sys::repl_host_address(host, ptr::null()) };
        let address = unsafe { CStr::from_ptr(address) }
            .to_string_lossy()
            .into_owned();
        Ok(Self {
            engine,
            address,
            directory: None,
        })
    }

    /// `HOST:PORT`, for a client's `bootstrap.servers`.
    pub fn address(&self) -> &str {
        &self.address
    }

    fn node(&self) -> *mut sys::Node {
        unsafe { sys::repl_host_node(sys::repl_runner_host(self.engine.runner())) }
    }

    /// Returns the records' offsets once all are committed, as for a producer with `acks=all`.
    ///
    /// After [`ErrorKind::Canceled`], or [`ErrorKind::TimedOut`] at 30 seconds, they may be
    /// committed all the same. After any other error none is.
    pub fn append(&self, topic: &str, partition: i32, records: &[NewRecord]) -> Result<Range<i64>> {
        if records.is_empty() {
            return Ok(0..0);
        }
        let (topic, mut commit) = (c_text(topic)?, ptr::null_mut());
        let native: Result<Vec<_>> = records.iter().map(NewRecord::native).collect();
        let (native, _headers): (Vec<_>, Vec<_>) = native?.into_iter().unzip();
        self.engine.repeat(PATIENCE, |e| unsafe {
            let (topic, first, user) = (topic.as_ptr(), native.as_ptr(), ptr::null_mut());
            let count = native.len();
            sys::repl_node_append(
                self.node(),
                topic,
                partition,
                first,
                count,
                user,
                &mut commit,
                e,
            )
        })?;
        let mut info = sys::AppendInfo::default();
        let status = |e| unsafe { sys::repl_commit_status(commit, &mut info, e) };
        let committed = self.engine.repeat(PATIENCE, status);
        self.engine.run(|| {
            unsafe { sys::repl_commit_free(commit) };
            committed
        })?;
        Ok(info.first_offset..info.last_offset + 1)
    }

    /// A reader of a partition's committed records. It fails once the broker is closed.
    pub fn reader(&self, topic: &str, partition: i32, start: Start) -> Result<Reader> {
        let (topic, offset) = (c_text(topic)?, start.native()?);
        Reader::new(&self.engine, |out, e| unsafe {
            sys::repl_node_open_reader(self.node(), topic.as_ptr(), partition, offset, out, e)
        })
    }

    /// Stops it in order, as dropping it does, and reports the fault that stopped it, if any.
    pub fn close(self) -> Result<()> {
        self.engine.stop()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.engine.stop();
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Broker")
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
