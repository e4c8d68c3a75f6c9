use std::ffi::{c_int, c_void, CStr};
use std::ops::{ControlFlow, Deref};
use std::panic::{self, AssertUnwindSafe};
use std::{any::Any, fmt, marker::PhantomData, mem, path::Path, ptr, sync::Arc, time::Duration};

use crate::engine::{Engine, Handle};
use crate::error::{c_text, check, found};
use crate::{sys, Log, Result, Settings};

/// How far a recovery has come. The totals are 0 until they are known.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Progress {
    pub logs_remaining: u64,
    pub segments_remaining: u64,
    pub bytes_done: u64,
    pub bytes_total: u64,
    /// An estimate.
    pub remaining: Option<Duration>,
}

struct Observer<'a> {
    report: &'a mut dyn FnMut(&Progress) -> ControlFlow<()>,
    panic: Option<Box<dyn Any + Send>>,
}

/// A panic must not unwind through C, so it cancels the recovery and is resumed afterwards.
unsafe extern "C" fn on_progress(
    user: *mut c_void,
    _store: *const sys::Store,
    native: *const sys::Progress,
) -> c_int {
    let (observer, native) = unsafe { (&mut *user.cast::<Observer>(), &*native) };
    let progress = Progress {
        logs_remaining: native.logs_remaining,
        segments_remaining: native.segments_remaining,
        bytes_done: native.bytes_done,
        bytes_total: native.bytes_total,
        remaining: native
            .remaining_ms
            .try_into()
            .ok()
            .map(Duration::from_millis),
    };
    match panic::catch_unwind(AssertUnwindSafe(|| (observer.report)(&progress))) {
        Ok(flow) => flow.is_break().into(),
        Err(panic) => {
            observer.panic = Some(panic);
            1
        }
    }
}

/// A data directory, as a Kafka broker keeps it.
pub struct Store {
    engine: Arc<Engine>,
    store: Handle<sys::Store>,
}

/// A [`Log`] that a store lends.
#[derive(Debug)]
pub struct StoreLog<'a>(Log, PhantomData<&'a Store>);

impl Deref for StoreLog<'_> {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.0
    }
}

impl Store {
    /// Locks and recovers a directory, which is made if it is missing.
    pub fn create(path: impl AsRef<Path>, settings: Settings) -> Result<Self> {
        Self::new(path.as_ref(), settings, sys::STORE_CREATE, &mut |_| {
            ControlFlow::Continue(())
        })
    }

    /// Locks and recovers a directory that exists. A `Break` from `progress` cancels that.
    pub fn open(
        path: impl AsRef<Path>,
        settings: Settings,
        mut progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        Self::new(path.as_ref(), settings, 0, &mut progress)
    }

    fn new(
        path: &Path,
        settings: Settings,
        flags: u32,
        report: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        let (path, mut store) = (c_text(path)?, ptr::null_mut());
        let mut observer = Observer {
            report,
            panic: None,
        };
        let mut options = sys::StoreOptions::default();
        options.flags = flags;
        options.progress = Some(on_progress);
        options.user = ptr::addr_of_mut!(observer).cast();
        let engine = Engine::new(sys::RUNNER_FILES, settings)?;
        let opened = engine.call(|e| unsafe {
            sys::repl_store_open(engine.native(), path.as_ptr(), &options, &mut store, e)
        });
        let store = opened.map(|()| Self {
            engine,
            store: Handle(store),
        });
        if let Some(panic) = observer.panic {
            drop(store);
            panic::resume_unwind(panic);
        }
        store
    }

    /// Each topic and partition, in order.
    pub fn partitions(&self) -> Result<Vec<(String, i32)>> {
        self.engine.run(|| {
            let (mut all, mut entry) = (Vec::new(), sys::StorePartition::default());
            while found(check(|e| unsafe {
                sys::repl_store_partition_at(self.store.0, all.len(), &mut entry, e)
            }))? {
                let topic = unsafe { CStr::from_ptr(entry.topic) };
                all.push((topic.to_string_lossy().into_owned(), entry.partition));
            }
            Ok(all)
        })
    }

    /// The partition's log.
    pub fn log(&self, topic: &str, partition: i32) -> Result<StoreLog<'_>> {
        let (topic, mut log) = (c_text(topic)?, ptr::null_mut());
        self.engine.call(|e| unsafe {
            sys::repl_store_get(self.store.0, topic.as_ptr(), partition, &mut log, e)
        })?;
        Ok(StoreLog(Log::lent(&self.engine, log), PhantomData))
    }

    /// The partition's log, which is made if there is none.
    pub fn add(&self, topic: &str, partition: i32) -> Result<StoreLog<'_>> {
        let (topic, mut log) = (c_text(topic)?, ptr::null_mut());
        self.engine.call(|e| unsafe {
            sys::repl_store_add(
                self.store.0,
                topic.as_ptr(),
                partition,
                ptr::null(),
                &mut log,
                e,
            )
        })?;
        Ok(StoreLog(Log::lent(&self.engine, log), PhantomData))
    }

    /// Deletes the partition and its files.
    pub fn remove(&mut self, topic: &str, partition: i32) -> Result<()> {
        let topic = c_text(topic)?;
        self.engine.call(|e| unsafe {
            sys::repl_store_remove(self.store.0, topic.as_ptr(), partition, 0, e)
        })
    }

    /// Marks it as shut down in order and unlocks it, as dropping it does, and reports a failure.
    pub fn close(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let store = mem::replace(&mut self.store.0, ptr::null_mut());
        let closed = self
            .engine
            .call(|e| unsafe { sys::repl_store_close(store, e) });
        closed.and(self.engine.stop())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Store").finish_non_exhaustive()
    }
}
